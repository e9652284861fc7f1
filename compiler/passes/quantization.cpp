#include <ranges>

#include "compiler/graph/movement.h"
#include "compiler/graph/quantizers.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace neutrond::passes {
namespace {

std::optional<Quantizer> dequantize_before(Rewriter& rewriter, ValueId id) {
  const Node* producer = rewriter.producer(id);
  return producer ? as_dequantize(rewriter.graph(), *producer) : std::nullopt;
}

ValueId add_int8_twin(Graph& graph, ValueId id) { return graph.add_value(graph.type(id).with(DType::i8)); }

bool sink_through(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const std::optional<Movement> movement = movement_of(graph, node);
  if (!movement) return false;

  std::optional<Quantizer> shared;
  TensorList sources;
  for (const ValueId source : movement->sources) {
    const std::optional<Quantizer> own = dequantize_before(rewriter, source);
    if (!own || graph.type(own->source).dim_order != graph.type(source).dim_order) return false;
    if (shared &&
        (own->parameters != shared->parameters || own->low != shared->low || own->high != shared->high)) {
      return false;
    }
    shared = own;
    sources.push_back(own->source);
  }

  Node moved = node;
  moved.arguments[0] =
      movement->kind == Movement::Kind::concatenate ? Argument(sources) : Argument(sources[0]);
  for (ValueId& output : moved.outputs) output = add_int8_twin(graph, output);
  const TensorList pieces = moved.outputs;
  rewriter.add(std::move(moved));
  const Node& dequantize = *rewriter.producer(movement->sources[0]);
  for (size_t i = 0; i < pieces.size(); ++i) rewriter.add_like(dequantize, pieces[i], node.outputs[i]);
  return true;
}

bool hoist(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const std::optional<Quantizer> quantize = as_quantize(graph, node);
  if (!quantize || graph.type(quantize->source).dim_order != graph.type(node.outputs[0]).dim_order)
    return false;

  std::vector<const Node*> chain;
  ValueId start = quantize->source;
  while (rewriter.uses().users(start).size() == 1 && !rewriter.uses().is_output(start)) {
    const Node* producer = rewriter.producer(start);
    // Reading a split once for each of its pieces would take quadratic time.
    if (!producer || producer->outputs.size() != 1) break;
    const std::optional<Movement> movement = movement_of(graph, *producer);
    if (!movement || !movement->keeps_every_element_once()) break;
    chain.push_back(producer);
    start = movement->sources[0];
  }
  if (chain.empty()) return false;

  ValueId current = add_int8_twin(graph, start);
  rewriter.add_like(node, start, current);
  for (const Node* link : chain | std::views::reverse) {
    const ValueId next = link == chain.front() ? node.outputs[0] : add_int8_twin(graph, link->outputs[0]);
    rewriter.add_like(*link, current, next);
    current = next;
  }
  return true;
}

bool remove_if_idle(Rewriter& rewriter, const Node& node) {
  const Graph& graph = rewriter.graph();
  const std::optional<Quantizer> second = as_quantize(graph, node);
  if (!second || rewriter.uses().is_output(node.outputs[0])) return false;
  const std::optional<Quantizer> first = dequantize_before(rewriter, second->source);
  if (!first || first->parameters != second->parameters) return false;
  if (first->low < second->low || first->high > second->high) return false;
  if (graph.type(first->source) != graph.type(node.outputs[0])) return false;
  rewriter.replace(node.outputs[0], first->source);
  return true;
}

}  // namespace

void sink_dequantize(Graph& graph) { Rewriter::sweep(graph, sink_through); }
void hoist_quantize(Graph& graph) { Rewriter::sweep(graph, hoist); }
void remove_idle_pairs(Graph& graph) { Rewriter::sweep(graph, remove_if_idle); }

}  // namespace neutrond::passes
