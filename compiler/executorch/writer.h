#pragma once

#include "common/base/error.h"
#include "compiler/graph/graph.h"

namespace neutrond {

/// Writes a verified program as a .pte file, with a fresh memory plan and only the constants in use.
/// Equal programs give equal bytes.
Result<Bytes> write_pte(const Program& program);

/// What a method asks of the firmware when write_pte() has written it.
struct MethodNeeds {
  int64_t arena_bytes = 0;
  int64_t constant_bytes = 0;
  /// For each node, whether it leaves no instruction, because its output can share its input's bytes.
  std::vector<bool> elided;
  /// For each node, the part of the arena that is in use while it runs.
  std::vector<int64_t> live_bytes;
  /// For each node, the CPU kernel that it calls, as "aten::add.out". Empty if it calls none.
  std::vector<std::string> node_kernels;
  /// The same, sorted and without repeats.
  std::vector<std::string> kernels;
};

/// Plans a method as write_pte() does, without writing anything.
Result<MethodNeeds> needs_of(const Graph& method);

/// The arenas of each method together. They exceed MethodNeeds::arena_bytes where methods share state,
/// because each such method has the arena with the state of all.
Result<std::vector<int64_t>> arena_bytes_of(const Program& program);

}  // namespace neutrond
