#pragma once

#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/support/error.h"

namespace neutrond::aten {

/// Replaces operators as torch.export records them, such as `conv2d`, `flatten` and `relu_`, with the edge
/// kernels that ExecuTorch's `to_edge` would give. `is_aten` marks those nodes in the verified graph.
///
/// Fails with `unsupported_model` at the first that it does not know, and leaves the graph unusable.
Result<> decompose(Graph& graph, const std::vector<bool>& is_aten);

}  // namespace neutrond::aten
