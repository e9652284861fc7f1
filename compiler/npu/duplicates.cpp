#include <tuple>

#include "compiler/npu/passes.h"

namespace neutrond::npu {
namespace {

bool are_equal(const std::optional<Array>& a, const std::optional<Array>& b) {
  if (!a || !b) return !a && !b;
  return a->shape() == b->shape() && (a->identity() == b->identity() || a->bytes() == b->bytes());
}

bool are_twins(const Tensors& tensors, const Step& a, const Step& b) {
  const auto settings = [&](const Step& step) {
    const auto& [code, axes, begin, window, filter, fill, slope, align_corners, is_idle] = step.op;
    return std::tie(code, tensors[step.output].quantization, tensors[step.output].shape, axes, begin,
                    window.size, window.stride, window.dilation, filter.scales, fill, slope, align_corners,
                    is_idle);
  };
  const auto is_same_operand = [&](TensorId x, TensorId y) {
    return x == y || (tensors[x].constant && tensors[x].quantization == tensors[y].quantization &&
                      are_equal(tensors[x].constant, tensors[y].constant));
  };
  return settings(a) == settings(b) && std::ranges::equal(a.inputs, b.inputs, is_same_operand) &&
         are_equal(a.op.filter.bias, b.op.filter.bias) && are_equal(a.op.filter.weights, b.op.filter.weights);
}

}  // namespace

void merge_duplicates(Network& network) {
  // Few steps read one tensor, except in hostile graphs, where giving up is harmless.
  constexpr size_t kMostCandidates = 16;
  const Tensors& tensors = network.tensors;
  std::vector<std::vector<Step*>> readers(tensors.size());
  std::vector<std::optional<TensorId>> replacements(tensors.size());
  const auto update = [&](TensorId& id) { id = replacements[index_of(id)].value_or(id); };
  for (Step& step : network.steps) {
    std::ranges::for_each(step.inputs, update);
    const TensorId variable =
        *std::ranges::find_if(step.inputs, [&](TensorId id) { return !tensors[id].constant; });
    std::vector<Step*>& candidates = readers[index_of(variable)];
    const auto twin =
        std::ranges::find_if(candidates, [&](const Step* other) { return are_twins(tensors, step, *other); });
    if (twin != candidates.end()) {
      replacements[index_of(step.output)] = (*twin)->output;
      (*twin)->nodes.insert((*twin)->nodes.end(), step.nodes.begin(), step.nodes.end());
    } else if (candidates.size() < kMostCandidates) {
      candidates.push_back(&step);
    }
  }
  for (Port& output : network.outputs) update(output.tensor);
}

}  // namespace neutrond::npu
