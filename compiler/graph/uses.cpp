#include "compiler/graph/uses.h"

namespace neutrond {

bool is_pure(const Node& node) {
  if (node.delegate || node.overwrites || node.outputs.empty() || node.op.ends_with('_')) return false;
  return node.op.starts_with("aten::") || node.op.starts_with("quantized_decomposed::") ||
         node.op.starts_with("dim_order_ops::");
}

Uses::Uses(const Graph& graph) : entries_(graph.values.size()) {
  for (size_t i = 0; i < entries_.size(); ++i) entries_[i].is_mutable = graph.values[i].is_state;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    for (const Argument& argument : node.arguments) {
      for_each_tensor(argument, [&](ValueId id) {
        std::vector<int>& users = entries_[index_of(id)].users;
        if (users.empty() || users.back() != index) users.push_back(index);
      });
    }
    for (const ValueId id : node.outputs) {
      entries_[index_of(id)].producer = index;
      entries_[index_of(id)].is_mutable |= node.overwrites.has_value();
    }
    if (node.overwrites) entries_[index_of(*node.overwrites)].is_mutable = true;
  }
  for (const ValueId id : tensors_in(graph.outputs)) entries_[index_of(id)].is_output = true;
}

}  // namespace neutrond
