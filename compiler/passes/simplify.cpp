#include <algorithm>
#include <ranges>

#include "compiler/graph/uses.h"
#include "compiler/passes/passes.h"

namespace neutrond::passes {

void simplify(Graph& graph) {
  turn_identities_into_views(graph);
  // Before folding, so that an unrolled loop transposes its weights once.
  merge_duplicates(graph);
  fold_constants(graph);
  sink_layout_copies(graph);
  sink_dequantize_through_lookups(graph);
  sink_dequantize(graph);
  // Hoisting looks for values with one user, so dead users must go before it.
  remove_dead_nodes(graph);
  hoist_quantize(graph);
  // Sinking and hoisting have brought the two halves of each pair together.
  remove_idle_pairs(graph);
  merge_duplicates(graph);
  remove_dead_nodes(graph);
  // Last, when a lookup's rows have no reader left but their quantize node.
  quantize_tables(graph);
}

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> live(graph.values.size());
  const auto keep = [&](ValueId id) { live[index_of(id)] = true; };
  for (const Argument& output : graph.outputs) for_each_tensor(output, keep);

  const auto is_dead = [&](const Node& node) {
    return std::ranges::none_of(node.outputs, [&](ValueId id) { return live[index_of(id)]; }) &&
           is_pure(node);
  };
  for (const Node& node : graph.nodes | std::views::reverse) {
    if (is_dead(node)) continue;
    for (const Argument& argument : node.arguments) for_each_tensor(argument, keep);
  }
  std::erase_if(graph.nodes, is_dead);
}

}  // namespace neutrond::passes
