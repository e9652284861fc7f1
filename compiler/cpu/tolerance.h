#pragma once

#include "compiler/graph/graph.h"

// Most of ExecuTorch's kernels take only contiguous tensors. With others they stop the method, or silently
// give wrong numbers. This is the list of those that do better, each of which tests/kernels runs.
namespace neutrond::cpu {

/// The one order beside the contiguous one that any kernel knows.
bool is_channels_last(const TensorType& type);

/// Whether each element of the result depends only on the same element of each broadcast operand.
bool is_elementwise(const Node& node);

/// Whether the call is known to be right with the dim orders that its tensors have. Delegates and custom
/// operators answer for themselves.
bool takes_its_dim_orders(const Graph& graph, const Node& node);

}  // namespace neutrond::cpu
