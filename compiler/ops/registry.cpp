#include "compiler/ops/registry.h"

#include <map>

#include "compiler/graph/movement.h"
#include "compiler/ops/filter.h"

namespace neutrond::ops {
namespace {

const std::multimap<std::string, const Operator*>& rows_by_name() {
  static const auto kIndex = [] {
    std::multimap<std::string, const Operator*> index;
    for (const Family& family : families()) {
      for (const Operator& row : family.operators) {
        for (std::string& name : row.schema.operators()) index.emplace(std::move(name), &row);
      }
    }
    return index;
  }();
  return kIndex;
}

}  // namespace

std::span<const Family> families() {
  static const std::vector kFamilies = {
      convolution_family(), matrix_family(),    pooling_family(),   arithmetic_family(), clamp_family(),
      activation_family(),  swish_family(),     piecewise_family(), softmax_family(),    norm_family(),
      prelu_family(),       reduction_family(), movement_family(),  padding_family(),    resize_family()};
  return kFamilies;
}

std::vector<const Rule*> shared_rules() {
  return {&kKnownOperator,    &kWellFormed,        &kQuantizedInput,     &kQuantizedOutput,
          &kNeighbour,        &kSameParameters,    &kPrecision,          &kStretch,
          &kResolution,       &kScaleRatio,        &kOvershoot,          &kConstantWeights,
          &kSymmetricWeights, &npu::kFilterVolume, &npu::kFilterDefect,  &kAccumulator,
          &npu::kRank,        &npu::kSize,         &npu::kVariable,      &kStableState,
          &npu::kPorts,       &kComputes,          &npu::kNewerOperator, &kNotExcluded,
          &kRewritesAllowed,  &kConverterAccepts};
}

std::vector<const Rewrite*> shared_rewrites() { return {&kRequantize, &kDerivedRange, &kBroadcast}; }

std::vector<const Rewrite*> quantizer_rewrites() {
  static constexpr Rewrite kNorm{"norm", "A norm is a row's product with itself, RSQRT and MUL."};
  static constexpr Rewrite kAttention{
      "attention",
      "Softmax is EXP of the distance from the largest score, divided by its sum after the product. A mask "
      "is added before, and multiplied in after."};
  static constexpr Rewrite kActivation{
      "activation", "GELU, ELU, Mish and softplus are products and sums of LOGISTIC, TANH, EXP and LOG."};
  static constexpr Rewrite kQuotient{"quotient",
                                     "A division by an activation is a product with RSQRT squared. A root or "
                                     "another power, and RSQRT before SDK 3.2, is EXP of a multiple of LOG."};
  return {&kNorm, &kAttention, &kActivation, &kQuotient, &kLogSoftmax};
}

const Operator* find_operator(const Graph& graph, const Node& node) {
  const auto [first, last] = rows_by_name().equal_range(node.op);
  const auto found = std::find_if(first, last, [&](const auto& entry) {
    const Schema& schema = entry.second->schema;
    return schema.takes_any_arguments() ? movement_of(graph, node).has_value() : schema.fits(node);
  });
  return found == last ? nullptr : found->second;
}

bool is_known_operator(const std::string& op) { return rows_by_name().contains(op); }

}  // namespace neutrond::ops
