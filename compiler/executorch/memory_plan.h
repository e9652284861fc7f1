#pragma once

#include <vector>

#include "compiler/graph/graph.h"

namespace neutrond {

/// What a node becomes in the file.
enum class Emission : uint8_t {
  call,
  /// Nothing: its output is its input's bytes under another type.
  view,
  /// The same, where the output needs memory of its own and the node's kernel would refuse the dim orders.
  view_and_clone,
};

/// Where the bytes of a value that has its own come from.
enum class Memory : uint8_t { unused, constant, arena, caller, shared_arena };

/// Where one method keeps its tensors.
struct MemoryPlan {
  struct Home {
    /// The value whose bytes this one uses: itself, unless it is a view or is written over its operand.
    /// Only an owner's other fields are set.
    ValueId owner;
    Memory memory = Memory::unused;
    int64_t offset = 0;  // In the method's arena.
  };
  struct Step {
    Emission emission = Emission::call;
    std::vector<int64_t> scratch_offsets;
    int64_t live_bytes = 0;  // In the method's arena.
  };

  std::vector<Home> homes;  // By value.
  std::vector<Step> steps;  // By node.
  TensorList owners;        // Those in use, in order of appearance.
  int64_t arena_bytes = 0;

  ValueId owner_of(ValueId id) const { return homes[index_of(id)].owner; }
  const Home& home_of(ValueId id) const { return homes[index_of(owner_of(id))]; }
};

/// Plans a verified method. With `shares_state`, named state is left to an arena that all methods share.
MemoryPlan plan_memory(const Graph& graph, bool shares_state);

/// The room that a buffer takes in an arena.
int64_t padded_size(int64_t bytes);

}  // namespace neutrond
