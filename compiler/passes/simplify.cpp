#include <algorithm>

#include "compiler/graph/uses.h"
#include "compiler/passes/passes.h"

namespace neutrond::passes {

void simplify(Graph& graph) {
  turn_identities_into_views(graph);
  // Before folding, so that an unrolled loop transposes its weights once.
  merge_duplicates(graph);
  fold_constants(graph);
  sink_dequantize(graph);
  // Hoisting looks for values with one user, so dead users must go before it.
  remove_dead_nodes(graph);
  hoist_quantize(graph);
  // Sinking and hoisting have brought the two halves of each pair together.
  remove_idle_pairs(graph);
  merge_duplicates(graph);
  remove_dead_nodes(graph);
}

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> live(graph.values.size());
  const auto keep = [&](ValueId id) { live[index_of(id)] = true; };
  for (const Argument& output : graph.outputs) for_each_tensor(output, keep);

  std::vector<Node> kept;
  kept.reserve(graph.nodes.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto is_live = [&](ValueId id) { return live[index_of(id)]; };
    if (is_pure(*node) && std::ranges::none_of(node->outputs, is_live)) continue;
    for (const Argument& argument : node->arguments) for_each_tensor(argument, keep);
    kept.push_back(std::move(*node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
}

}  // namespace neutrond::passes
