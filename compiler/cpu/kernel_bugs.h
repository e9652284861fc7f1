#pragma once

#include <optional>
#include <string_view>

#include "compiler/cpu/substitution.h"
#include "compiler/target/target.h"

namespace neutrond::cpu {

/// Calls that one of ExecuTorch's kernels stops on, or answers otherwise than PyTorch. tests/kernels/sweep.py
/// finds them.
struct KernelBug {
  Schema schema;
  bool (*applies)(const Graph&, const Call&);
  std::string_view what;  // Follows "ExecuTorch's kernel".
  Substitute substitute = nullptr;
  std::optional<Version> fixed_in;
};

/// Null if the call meets none in that release.
const KernelBug* find_kernel_bug(const Graph& graph, const Node& node, Version executorch);

}  // namespace neutrond::cpu
