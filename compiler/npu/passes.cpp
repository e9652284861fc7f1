#include "compiler/npu/passes.h"

#include <ranges>
#include <utility>

namespace neutrond::npu {
namespace {

/// The leading axes of `shape`, if the others hold exactly `features` elements.
std::optional<Shape> rows_of(const Shape& shape, int64_t features) {
  for (size_t rank = 0; rank < shape.size(); ++rank) {
    if (element_count(std::span(shape).subspan(rank)) == features)
      return Shape(shape.begin(), shape.begin() + rank);
  }
  return std::nullopt;
}

Result<> verify_after(std::string_view phase, const Network& network, const Target& target) {
  const Result<> verdict = verify(network, target);
  if (verdict) return {};
  return fail(ErrorCode::internal, "{} left a broken network, which is a bug in neutrond: {}", phase,
              verdict.error().message);
}

}  // namespace

void fuse_flattens(Network& network) {
  std::vector<std::optional<TensorId>> before_reshapes(network.tensors.size());
  for (Step& step : std::exchange(network.steps, {})) {
    const TensorId source = before_reshapes[index_of(step.inputs[0])].value_or(step.inputs[0]);
    const Shape& shape = network.tensors[source].shape;
    if (step.op.code == Code::reshape && shape.size() <= litert::kMaxTransposeRank)
      before_reshapes[index_of(step.output)] = source;
    const bool reads_a_view = step.op.code == Code::fully_connected && source != step.inputs[0];
    if (auto rows = reads_a_view ? rows_of(shape, step.op.filter.weights->shape()[1]) : std::nullopt) {
      rows->push_back(step.op.filter.weights->shape()[0]);
      const TensorId result = network.tensors.add({*rows, network.tensors[step.output].quantization});
      network.steps.push_back({std::exchange(step.op, {Code::reshape}), {source}, result, step.nodes});
      step.inputs = {result};
    }
    network.steps.push_back(std::move(step));
  }
}

void remove_dead_steps(Network& network) {
  std::vector<bool> is_read(network.tensors.size());
  for (const Port& output : network.outputs) is_read[index_of(output.tensor)] = true;
  for (const Step& step : network.steps | std::views::reverse) {
    if (!is_read[index_of(step.output)]) continue;
    for (const TensorId input : step.inputs) is_read[index_of(input)] = true;
  }
  std::erase_if(network.steps, [&](const Step& step) { return !is_read[index_of(step.output)]; });
}

Result<> run_passes(Network& network, const Target& target, std::span<const Pass> passes) {
  RETURN_IF_ERROR(verify_after("lowering", network, target));
  for (const Pass& pass : passes) pass.run(network);
  return verify_after(passes.back().name, network, target);
}

}  // namespace neutrond::npu
