#include <algorithm>
#include <ranges>
#include <span>

#include "compiler/litert/layout.h"

namespace neutrond::litert {
namespace {

void remove_unread_steps(Network& network) {
  std::vector<bool> is_read(network.tensors.size());
  for (const Terminal& output : network.outputs) is_read[static_cast<size_t>(output.tensor)] = true;
  std::vector<Step> kept;
  for (Step& step : network.steps | std::views::reverse) {
    if (!is_read[static_cast<size_t>(step.output)]) continue;
    for (const TensorId input : step.inputs) is_read[static_cast<size_t>(input)] = true;
    kept.push_back(std::move(step));
  }
  std::ranges::reverse(kept);
  network.steps = std::move(kept);
}

/// The leading axes of `shape`, if the others hold exactly `features` elements.
std::optional<Shape> rows_of(const Shape& shape, int64_t features) {
  for (size_t rank = 0; rank < shape.size(); ++rank) {
    if (element_count(std::span(shape).subspan(rank)) == features)
      return Shape(shape.begin(), shape.begin() + rank);
  }
  return std::nullopt;
}

}  // namespace

void fold_flattens(Network& network) {
  std::vector<std::optional<TensorId>> before_reshapes(network.tensors.size());
  std::vector<Step> steps;
  for (Step& step : network.steps) {
    const TensorId source = before_reshapes[static_cast<size_t>(step.inputs[0])].value_or(step.inputs[0]);
    const Shape& shape = network.tensors[source].shape;
    if (step.as<Reshape>() && shape.size() <= kMaxTransposeRank) {
      before_reshapes[static_cast<size_t>(step.output)] = source;
    }
    const Dense* dense = step.as<Dense>();
    std::optional<Shape> rows =
        dense && source != step.inputs[0] ? rows_of(shape, dense->filter.weights.shape()[1]) : std::nullopt;
    if (!rows) {
      steps.push_back(std::move(step));
      continue;
    }
    rows->push_back(dense->filter.weights.shape()[0]);
    const TensorId result = network.tensors.add({*rows, network.tensors[step.output].quantization});
    steps.push_back({std::move(step.operation), {source}, result, step.nodes});
    steps.push_back({Reshape{}, {result}, step.output, step.nodes});
  }
  network.steps = std::move(steps);
  remove_unread_steps(network);
}

}  // namespace neutrond::litert
