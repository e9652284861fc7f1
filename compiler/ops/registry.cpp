#include "compiler/ops/registry.h"

#include <map>

#include "compiler/graph/arguments.h"
#include "compiler/graph/movement.h"
#include "compiler/ops/build.h"
#include "compiler/ops/filter.h"

namespace neutrond::ops {
namespace {

Family shared_family() {
  return {.title = "All operators",
          .rules = {&kKnownOperator,    &kWellFormed,   &kQuantizedInput,
                    &kQuantizedOutput,  &kNeighbour,    &kSameParameters,
                    &kPrecision,        &kStretch,      &kResolution,
                    &kScaleRatio,       &kOvershoot,    &kConstantWeights,
                    &kSymmetricWeights, &kFilterVolume, &kFilterDefect,
                    &kAccumulator,      &kRank,         &kSize,
                    &kVariable,         &kStableState,  &kPorts,
                    &kComputes,         &kNotExcluded,  &kRewritesAllowed,
                    &kConverterAccepts},
          .rewrites = {&kRequantize, &kDerivedRange, &kBroadcast}};
}

const std::multimap<std::string_view, const Lowering*>& lowerings_by_operator() {
  static const auto kIndex = [] {
    std::multimap<std::string_view, const Lowering*> index;
    for (const Family& family : families()) {
      for (const Lowering& lowering : family.lowerings) index.emplace(lowering.op, &lowering);
    }
    return index;
  }();
  return kIndex;
}

}  // namespace

std::span<const Family> families() {
  static const std::vector kFamilies = {shared_family(),     convolution_family(), matrix_family(),
                                        pooling_family(),    arithmetic_family(),  clamp_family(),
                                        activation_family(), prelu_family(),       reduction_family(),
                                        movement_family(),   padding_family(),     resize_family()};
  return kFamilies;
}

const Lowering* find_lowering(const Graph& graph, const Node& node) {
  const auto [first, last] = lowerings_by_operator().equal_range(node.op);
  for (auto entry = first; entry != last; ++entry) {
    const Lowering& lowering = *entry->second;
    // Data movement has no signature here, because movement_of() knows its forms.
    if (lowering.signature.empty() ? movement_of(graph, node).has_value()
                                   : has_signature(node, lowering.signature)) {
      return &lowering;
    }
  }
  return nullptr;
}

bool is_known_operator(std::string_view op) { return lowerings_by_operator().contains(op); }

}  // namespace neutrond::ops
