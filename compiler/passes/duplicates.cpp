#include <algorithm>
#include <vector>

#include "compiler/graph/movement.h"
#include "compiler/graph/quantizers.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace neutrond::passes {

void merge_duplicates(Graph& graph) {
  // Few nodes of one operator read one value, except in hostile graphs, where giving up is harmless.
  constexpr size_t kMostCandidates = 16;
  std::vector<TensorList> results_by_source(graph.values.size());

  Rewriter::sweep(graph, [&](Rewriter& rewriter, const Node& node) {
    const auto* source = node.arguments.empty() ? nullptr : std::get_if<ValueId>(node.arguments.data());
    if (!source || node.outputs.size() != 1) return false;
    if (!is_quantize(node) && !is_dequantize(node) && !movement_of(graph, node)) return false;

    const ValueId result = node.outputs[0];
    TensorList& candidates = results_by_source[index_of(*source)];
    const auto twin = std::ranges::find_if(candidates, [&](ValueId candidate) {
      const Node& other = *rewriter.producer(candidate);
      return other.op == node.op && other.arguments == node.arguments &&
             graph.type(candidate) == graph.type(result);
    });
    if (twin != candidates.end() && !rewriter.uses().is_output(result)) {
      rewriter.replace(result, *twin);
      return true;
    }
    if (candidates.size() < kMostCandidates) candidates.push_back(result);
    return false;
  });
}

}  // namespace neutrond::passes
