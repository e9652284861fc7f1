#pragma once

#include <optional>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/graph/movement.h"

namespace neutrond {

std::optional<Movement> int8_movement_of(const Graph& graph, const Node& node);

/// The parameters of each int8 value, as far as quantize and dequantize nodes tell them.
std::vector<std::optional<Quantization>> infer_parameters(const Graph& graph);

}  // namespace neutrond
