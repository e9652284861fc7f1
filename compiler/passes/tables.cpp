#include <algorithm>
#include <map>

#include "compiler/graph/arguments.h"
#include "compiler/graph/quantizers.h"
#include "compiler/passes/evaluate.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace neutrond::passes {
namespace {

/// The table, if the node copies elements out of its first argument. These kernels take any element type.
std::optional<ValueId> table_of(const Graph& graph, const Node& node) {
  if (!match(node, "embedding|index|index_select") || node.arguments.empty() || node.outputs.size() != 1)
    return std::nullopt;
  const auto* table = std::get_if<ValueId>(node.arguments.data());
  const auto is_plain = [&](ValueId id) {
    return graph.type(id).is_contiguous() && graph.type(id).dtype == DType::f32;
  };
  return table && is_plain(*table) && is_plain(node.outputs[0]) ? std::optional(*table) : std::nullopt;
}

}  // namespace

void sink_dequantize_through_lookups(Graph& graph) {
  Rewriter::sweep(graph, [&](Rewriter& rewriter, const Node& node) {
    const std::optional<ValueId> table = table_of(graph, node);
    const Node* source = table ? rewriter.producer(*table) : nullptr;
    const std::optional<Quantizer> dequantize = source ? as_dequantize(graph, *source) : std::nullopt;
    if (!dequantize || !graph[dequantize->source].constant) return false;
    const ValueId rows = graph.add_value(graph.type(node.outputs[0]).with(DType::i8));
    rewriter.add_like(node, dequantize->source, rows);
    rewriter.add_like(*source, rows, node.outputs[0]);
    return true;
  });
}

void quantize_tables(Graph& graph) {
  const auto is_constant_lookup = [&](const Node& node) {
    const std::optional<ValueId> table = table_of(graph, node);
    return table && graph[*table].constant;
  };
  if (std::ranges::none_of(graph.nodes, is_constant_lookup)) return;

  const Uses uses(graph);
  // The one node that reads a lookup's rows, if it quantizes them.
  const auto quantize_after = [&](const Node& lookup) -> Node* {
    const ValueId rows = lookup.outputs[0];
    if (uses.users(rows).size() != 1 || uses.is_output(rows)) return nullptr;
    Node& reader = graph.nodes[uses.users(rows)[0]];
    const bool fits = as_quantize(graph, reader) && graph.type(reader.outputs[0]).is_contiguous() &&
                      !uses.is_mutable(reader.outputs[0]);
    return fits ? &reader : nullptr;
  };
  for (size_t i = 0, count = graph.values.size(); i < count; ++i) {
    const auto table = static_cast<ValueId>(i);
    const std::span<const int> readers = uses.users(table);
    if (!graph[table].constant || readers.empty() || uses.is_output(table)) continue;
    // The float table must go, and at most as many bytes come in its place.
    constexpr size_t kMostCopies = 4;
    std::vector<std::vector<Argument>> settings;
    const auto setting_of = [&](const Node& quantize) {
      const std::vector<Argument> own(quantize.arguments.begin() + 1, quantize.arguments.end());
      const size_t index = std::ranges::find(settings, own) - settings.begin();
      if (index == settings.size()) settings.push_back(own);
      return index;
    };
    if (!std::ranges::all_of(readers, [&](int index) {
          const Node& lookup = graph.nodes[index];
          return table_of(graph, lookup) == table && quantize_after(lookup) &&
                 setting_of(*quantize_after(lookup)) < kMostCopies;
        })) {
      continue;
    }
    std::map<size_t, ValueId> copies;
    for (const int index : readers) {
      Node& lookup = graph.nodes[index];
      Node& quantize = *quantize_after(lookup);
      const size_t setting = setting_of(quantize);
      if (!copies.contains(setting)) {
        Node whole = quantize;
        whole.arguments[0] = table;
        whole.outputs = {graph.add_value(graph.type(table).with(DType::i8))};
        graph[whole.outputs[0]].constant = evaluate(graph, whole);
        if (!graph[whole.outputs[0]].constant) break;
        copies[setting] = whole.outputs[0];
      }
      // The lookup takes over the result, and leaves the quantize node dead.
      lookup.arguments[0] = copies[setting];
      std::swap(lookup.outputs[0], quantize.outputs[0]);
    }
  }
  remove_dead_nodes(graph);
}

}  // namespace neutrond::passes
