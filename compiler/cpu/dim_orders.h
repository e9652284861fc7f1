#pragma once

#include <vector>

#include "compiler/graph/graph.h"

namespace neutrond::cpu {

/// Gives contiguous tensors to each CPU call that does not take its own: views where that is possible, and
/// otherwise copies. `elided` marks the nodes that leave no instruction. Returns whether there was such a
/// call; it leaves the copies that it made useless for remove_dead_nodes().
bool legalize_dim_orders(Graph& method, const std::vector<bool>& elided);

}  // namespace neutrond::cpu
