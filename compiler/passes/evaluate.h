#pragma once

#include <optional>

#include "compiler/graph/graph.h"

namespace neutrond::passes {

/// The result of a node with one output that fills a tensor, quantizes a constant, or does simple
/// arithmetic on constants. Nothing, unless it is sure to equal what the kernel would compute.
std::optional<Array> evaluate(const Graph& graph, const Node& node);

}  // namespace neutrond::passes
