#include "compiler/graph/parameters.h"

#include <algorithm>
#include <ranges>

#include "compiler/graph/quantizers.h"

namespace neutrond {

std::optional<Movement> int8_movement_of(const Graph& graph, const Node& node) {
  if (node.outputs.empty() || graph.type(node.outputs[0]).dtype != DType::i8) return std::nullopt;
  return movement_of(graph, node);
}

std::vector<std::optional<Quantization>> infer_parameters(const Graph& graph) {
  std::vector<std::optional<Quantization>> parameters(graph.values.size());
  const auto of = [&](ValueId id) -> auto& { return parameters[index_of(id)]; };
  // Readers speak for inputs and buffers. Where a value has a writer, the writer has the last word.
  for (const Node& node : graph.nodes | std::views::reverse) {
    if (const std::optional<Quantizer> dequantize = as_dequantize(graph, node)) {
      of(dequantize->source) = dequantize->parameters;
    } else if (const std::optional<Movement> movement = int8_movement_of(graph, node)) {
      const auto known = std::ranges::find_if(node.outputs, [&](ValueId id) { return of(id).has_value(); });
      for (const ValueId source : movement->sources) {
        if (known != node.outputs.end() && !of(source)) of(source) = of(*known);
      }
    }
  }
  for (const Node& node : graph.nodes) {
    if (const std::optional<Quantizer> quantize = as_quantize(graph, node)) {
      of(node.outputs[0]) = quantize->parameters;
    } else if (const std::optional<Movement> movement = int8_movement_of(graph, node)) {
      for (const ValueId output : node.outputs) of(output) = of(movement->sources[0]);
    }
  }
  return parameters;
}

}  // namespace neutrond
