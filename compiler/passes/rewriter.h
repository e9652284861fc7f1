#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/graph/uses.h"

namespace neutrond::passes {

/// Rebuilds a graph's node list in one sweep.
class Rewriter {
 public:
  /// Calls `rewrite` on each node in order, with earlier replacements applied to its arguments. The node
  /// stays unless `rewrite` returns true. Nodes that touch mutable values are passed over.
  static void sweep(Graph& graph, const std::function<bool(Rewriter&, const Node&)>& rewrite);

  Graph& graph() { return graph_; }
  /// The uses as they were before the sweep.
  const Uses& uses() const { return uses_; }
  /// Null if there is none, or if it touches a mutable value and so must not be repeated elsewhere.
  const Node* producer(ValueId id) const;

  void add(Node node);
  /// Adds a copy of `node` that reads `source` as its first argument and writes `output`.
  void add_like(const Node& node, ValueId source, ValueId output);
  /// Makes later nodes read `with`. `value` must not be an output of the graph.
  void replace(ValueId value, ValueId with) { replacements_[index_of(value)] = with; }

 private:
  explicit Rewriter(Graph& graph) : graph_(graph), uses_(graph), replacements_(graph.values.size()) {}

  void keep(Node& node);
  void store_nodes();

  Graph& graph_;
  Uses uses_;
  std::vector<std::optional<ValueId>> replacements_;
  std::deque<Node> added_;    // A deque keeps pointers valid.
  std::vector<Node*> nodes_;  // The new list. Those that stay are still in the graph.
  std::vector<const Node*> producers_;
};

}  // namespace neutrond::passes
