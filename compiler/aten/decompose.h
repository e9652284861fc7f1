#pragma once

#include <vector>

#include "common/base/error.h"
#include "compiler/aten/expansion.h"
#include "compiler/graph/graph.h"

namespace neutrond::aten {

/// Replaces operators as torch.export records them, such as `conv2d`, `flatten` and `relu_`, with the edge
/// kernels that ExecuTorch's `to_edge` would give. `is_aten` marks those nodes in the verified graph.
///
/// Fails with `unsupported_model` at the first that it does not know, and leaves the graph unusable.
Result<> decompose(Graph& graph, const std::vector<bool>& is_aten);

/// Does the same for one edge node whose operator to_edge was told to keep. Returns false if it cannot.
bool expand(Graph& graph, const Node& node, std::vector<Node>& nodes);

}  // namespace neutrond::aten
