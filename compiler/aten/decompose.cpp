#include "compiler/aten/decompose.h"

#include <algorithm>
#include <map>

#include "compiler/graph/uses.h"

namespace neutrond::aten {
namespace {

const Decomposition* find_decomposition(const Node& node) {
  static const auto kByOperator = [] {
    std::multimap<std::string, Decomposition, std::less<>> all;
    for (const auto& family : {layer_decompositions(), elementwise_decompositions(), view_decompositions()}) {
      for (const Decomposition& decomposition : family) {
        for (const std::string& op : decomposition.schema.operators()) all.emplace(op, decomposition);
      }
    }
    return all;
  }();
  std::string_view op = node.op;
  if (op.ends_with('_')) op.remove_suffix(1);
  const auto [first, last] = kByOperator.equal_range(op);
  const auto found =
      std::find_if(first, last, [&](const auto& entry) { return entry.second.schema.fits(node); });
  return found == last ? nullptr : &found->second;
}

template <typename... Args>
std::unexpected<Error> lacking(const Node& node, fmt::format_string<Args...> why, Args&&... args) {
  auto failure = fail(ErrorCode::unsupported_model, "Node {} {}. Send the program after to_edge.", node.name,
                      fmt::format(why, std::forward<Args>(args)...));
  failure.error().node = node.name;
  return failure;
}

}  // namespace

bool expand(Graph& graph, const Node& node, std::vector<Node>& nodes) {
  const Decomposition* decomposition = find_decomposition(node);
  if (!decomposition || decomposition->aliases || node.outputs.size() != 1) return false;
  Expansion expansion(graph, {node, decomposition->schema}, nodes);
  return decomposition->expand(expansion);
}

Result<> decompose(Graph& graph, const std::vector<bool>& is_aten) {
  if (std::ranges::count(is_aten, true) == 0) return {};
  const auto is_contiguous = [&](ValueId id) { return graph.type(id).is_contiguous(); };
  const Uses uses(graph);
  // Whether a value is the only way to its storage, so that its one user may as well work on a copy.
  std::vector<bool> is_private(graph.values.size());
  std::vector<Node> nodes;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    bool owns_storage = !node.overwrites;
    if (is_aten[i]) {
      if (!std::ranges::all_of(tensors_in(node.arguments), is_contiguous) ||
          !std::ranges::all_of(node.outputs, is_contiguous))
        return lacking(node, "is an ATen operator on a tensor that is not contiguous");
      const Decomposition* decomposition = find_decomposition(node);
      Expansion expansion(graph, {node, decomposition ? decomposition->schema : Schema()}, nodes);
      const bool has_many_results = decomposition && decomposition->aliases;
      if (!decomposition || (node.outputs.size() != 1 && !has_many_results) ||
          !decomposition->expand(expansion)) {
        return lacking(node, "calls {}.{} in a form that the server does not decompose", node.op,
                       node.overload);
      }
      const auto* operand = std::get_if<ValueId>(node.arguments.data());
      const bool operand_is_private = operand && is_private[index_of(*operand)];
      if (node.op.ends_with('_') && !decomposition->aliases && !operand_is_private) {
        return lacking(node, "changes in place a tensor that others can see");
      }
      owns_storage = !decomposition->aliases || operand_is_private;
    } else {
      nodes.push_back(node);
    }
    for (const ValueId id : node.outputs) {
      is_private[index_of(id)] = owns_storage && uses.users(id).size() == 1 && !uses.is_output(id);
    }
  }
  graph.nodes = std::move(nodes);
  return {};
}

}  // namespace neutrond::aten
