#include "compiler/graph/uses.h"

#include <ranges>
#include <utility>

namespace neutrond {

bool is_pure(const Node& node) {
  if (node.delegate || node.overwrites || node.outputs.empty() || node.op.ends_with('_')) return false;
  return node.op.starts_with("aten::") || node.op.starts_with("quantized_decomposed::") ||
         node.op.starts_with("dim_order_ops::");
}

Uses::Uses(const Graph& graph) : entries_(graph.values.size()) {
  for (size_t i = 0; i < entries_.size(); ++i) entries_[i].is_mutable = graph.values[i].is_state;
  std::vector<std::pair<ValueId, int>> reads;
  std::vector<int> last_user(entries_.size(), -1);
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    for (const Argument& argument : node.arguments) {
      for_each_tensor(argument, [&](ValueId id) {
        if (std::exchange(last_user[index_of(id)], index) == index) return;
        reads.emplace_back(id, index);
        ++entries_[index_of(id)].user_count;
      });
    }
    for (const ValueId id : node.outputs) {
      entries_[index_of(id)].producer = index;
      entries_[index_of(id)].is_mutable |= node.overwrites.has_value();
    }
    if (node.overwrites) entries_[index_of(*node.overwrites)].is_mutable = true;
  }
  for (const ValueId id : tensors_in(graph.outputs)) entries_[index_of(id)].is_output = true;

  // All lists share one allocation, because every pass makes them anew. Each is filled from its end.
  int end = 0;
  for (Entry& entry : entries_) entry.first_user = end += entry.user_count;
  users_.resize(reads.size());
  for (const auto& [id, user] : reads | std::views::reverse)
    users_[--entries_[index_of(id)].first_user] = user;
}

}  // namespace neutrond
