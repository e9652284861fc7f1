#include "compiler/passes/rewriter.h"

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
      rewriter.nodes_.push_back(&node);
    } else if (!rewrite(rewriter, node)) {
      rewriter.keep(node);
    }
  }
  rewriter.store_nodes();
}

void Rewriter::store_nodes() {
  std::vector<Node>& nodes = graph_.nodes;
  if (added_.empty()) {
    // Nodes have only left, so the others can close up in place.
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (nodes_[i] != &nodes[i]) nodes[i] = std::move(*nodes_[i]);
    }
    nodes.resize(nodes_.size());
    return;
  }
  std::vector<Node> rebuilt;
  rebuilt.reserve(nodes_.size());
  for (Node* node : nodes_) rebuilt.push_back(std::move(*node));
  nodes = std::move(rebuilt);
}

const Node* Rewriter::producer(ValueId id) const {
  return index_of(id) < producers_.size() ? producers_[index_of(id)] : nullptr;
}

void Rewriter::add(Node node) { keep(added_.emplace_back(std::move(node))); }

void Rewriter::keep(Node& node) {
  nodes_.push_back(&node);
  producers_.resize(graph_.values.size());
  for (const ValueId id : node.outputs) producers_[index_of(id)] = &node;
}

void Rewriter::add_like(const Node& node, ValueId source, ValueId output) {
  Node copy = node;
  copy.arguments[0] = source;
  copy.outputs = {output};
  add(std::move(copy));
}

}  // namespace neutrond::passes
