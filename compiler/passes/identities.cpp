#include <algorithm>

#include "compiler/graph/arguments.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace neutrond::passes {
namespace {

bool all_are(const IntList& numbers, int64_t expected) {
  return std::ranges::all_of(numbers, [&](int64_t number) { return number == expected; });
}

/// For a node whose result has as many elements as its first operand.
bool keeps_every_number(const Node& node, const Uses& uses) {
  if (match(node, "mean|sum|amax|amin")) return node.outputs.size() == 1;
  if (const auto pad = match(node, "constant_pad_nd(Tensor self, int[] pad, any value)"))
    return all_are(pad->ints("pad"), 0);
  const auto takes_each = [](const Call& pool) {
    return all_are(pool.ints("kernel_size"), 1) && all_are(pool.ints("stride"), 1) &&
           all_are(pool.ints("padding"), 0);
  };
  if (const auto pool = match(node, kMaxPool))
    return node.outputs.size() == 2 && !uses.is_used(node.outputs[1]) && takes_each(*pool);
  const auto pool = match(node, kAveragePool);
  return pool && pool->is_none("divisor_override") && takes_each(*pool);
}

}  // namespace

void turn_identities_into_views(Graph& graph) {
  Rewriter::sweep(graph, [&](Rewriter& rewriter, const Node& node) {
    const auto* source = node.arguments.empty() ? nullptr : std::get_if<ValueId>(node.arguments.data());
    if (!source) return false;
    const TensorType& from = graph.type(*source);
    const TensorType& to = graph.type(node.outputs[0]);
    if (from.dtype != to.dtype || from.elements() != to.elements() || to.elements() == 0) return false;
    if (!keeps_every_number(node, rewriter.uses())) return false;
    // ExecuTorch's view kernel cannot change the order of the bytes.
    const std::optional<Axes> order = order_after_reshape(from.shape, from.dim_order, to.shape);
    if (!order || !same_bytes(to.shape, *order, to.dim_order)) return false;
    rewriter.add({.name = node.name,
                  .op = "aten::view_copy",
                  .overload = "out",
                  .arguments = {*source, to.shape},
                  .outputs = {node.outputs[0]},
                  .source = node.source});
    return true;
  });
}

}  // namespace neutrond::passes
