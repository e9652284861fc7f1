#pragma once

#include <map>

#include "compiler/executorch/file_builder.h"
#include "compiler/executorch/memory_plan.h"

namespace neutrond {

/// A method, and all that must be decided before its tables are written.
struct PlannedMethod {
  const Graph& graph;
  MemoryPlan memory;
  int64_t shared_arena_bytes = 0;
  /// By owner: the index of a constant's buffer or of state's initial value. 0 means none.
  std::vector<uint32_t> buffers;
  std::map<const Delegate*, uint32_t> payloads;
};

flatbuffers::Offset<pte::Method> write_method(flatbuffers::FlatBufferBuilder& out,
                                              const PlannedMethod& method);

}  // namespace neutrond
