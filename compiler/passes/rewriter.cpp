#include "compiler/passes/rewriter.h"

#include <iterator>

namespace neutrond::passes {

void Rewriter::sweep(Graph& graph, const std::function<bool(Rewriter&, const Node&)>& rewrite) {
  Rewriter rewriter(graph);
  for (Node& node : graph.nodes) {
    bool pinned = !is_pure(node);
    for (Argument& argument : node.arguments) {
      for_each_tensor(argument, [&](ValueId& id) {
        id = rewriter.replacements_[index_of(id)].value_or(id);
        pinned |= rewriter.uses_.is_mutable(id);
      });
    }
    for (const ValueId id : node.outputs) pinned |= rewriter.uses_.is_mutable(id);

    if (pinned) {
      rewriter.nodes_.push_back(std::move(node));
    } else if (!rewrite(rewriter, node)) {
      rewriter.add(std::move(node));
    }
  }
  graph.nodes.assign(std::make_move_iterator(rewriter.nodes_.begin()),
                     std::make_move_iterator(rewriter.nodes_.end()));
}

const Node* Rewriter::producer(ValueId id) const {
  return index_of(id) < producers_.size() ? producers_[index_of(id)] : nullptr;
}

void Rewriter::add(Node node) {
  const Node& added = nodes_.emplace_back(std::move(node));
  producers_.resize(graph_.values.size());
  for (const ValueId id : added.outputs) producers_[index_of(id)] = &added;
}

void Rewriter::add_like(const Node& node, ValueId source, ValueId output) {
  Node copy = node;
  copy.arguments[0] = source;
  copy.outputs = {output};
  add(std::move(copy));
}

}  // namespace neutrond::passes
