#include "compiler/graph/integer_steps.h"
#include "compiler/passes/copies.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace neutrond::passes {
namespace {

bool sink_copy(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  if (!is_integer_step(graph, node) || !graph.type(node.outputs[0]).is_contiguous()) return false;
  const ValueId copied = std::get<ValueId>(node.arguments[0]);
  const Node* copy = rewriter.producer(copied);
  if (!copy ||
      !match(*copy, "dim_order_ops::_clone_dim_order(Tensor self, bool non_blocking, any dim_order)") ||
      rewriter.uses().users(copied).size() != 1) {
    return false;
  }
  const ValueId source = std::get<ValueId>(copy->arguments[0]);
  TensorType type = graph.type(source);
  if (type.dtype != graph.type(copied).dtype || type.shape != graph.type(copied).shape ||
      type.dim_order != channels_last_order(4)) {
    return false;
  }

  type.dtype = graph.type(node.outputs[0]).dtype;
  Node moved = node;
  moved.arguments[0] = source;
  if (match(node, kCast)) moved.arguments[2] = IntList(type.dim_order.begin(), type.dim_order.end());
  const ValueId result = graph.add_value(std::move(type));
  moved.outputs = {result};
  rewriter.add(std::move(moved));
  rewriter.add(copy_between(graph, copy->name, result, node.outputs[0]));
  return true;
}

}  // namespace

void sink_layout_copies(Graph& graph) { Rewriter::sweep(graph, sink_copy); }

}  // namespace neutrond::passes
