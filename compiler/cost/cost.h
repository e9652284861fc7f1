#pragma once

#include <cstdint>
#include <vector>

#include "compiler/graph/graph.h"

// What the nodes of a graph compute, and what they take from ExecuTorch's temp pool.
namespace neutrond::cost {

int64_t multiply_accumulates(const Graph& graph, const Node& node);

/// The runtime's own part, for a call whose arguments and results are the NPU's operands, with these flags.
int64_t call_bytes(const Graph& graph, const Node& call, const std::vector<bool>& channels_last);

/// All that a node takes if it calls a CPU kernel, or holds NXP's microcode already.
int64_t node_bytes(const Graph& graph, const Node& node);

}  // namespace neutrond::cost
