#include "compiler/graph/integer_steps.h"

#include <algorithm>
#include <ranges>

namespace neutrond {
namespace {

bool is_narrow_integer(DType dtype) {
  return dtype == DType::u8 || dtype == DType::i8 || dtype == DType::i16;
}

}  // namespace

bool is_integer_step(const Graph& graph, const Node& node) {
  if (node.outputs.size() != 1 || (!match(node, kCast) && !match(node, "bitwise_xor|clamp|add|div")))
    return false;
  const TensorList operands = tensors_in(node.arguments);
  if (operands.empty() || !std::holds_alternative<ValueId>(node.arguments[0])) return false;
  const TensorType& source = graph.type(operands[0]);
  const TensorType& result = graph.type(node.outputs[0]);
  return is_narrow_integer(source.dtype) && is_narrow_integer(result.dtype) && source.shape == result.shape &&
         std::all_of(operands.begin() + 1, operands.end(),
                     [&](ValueId id) { return graph.type(id).rank() == 0; });
}

bool is_sign_cast(const Graph& graph, const Node& node) {
  if (!match(node, kCast) || !is_integer_step(graph, node)) return false;
  const TensorType& source = graph.type(std::get<ValueId>(node.arguments[0]));
  const TensorType& result = graph.type(node.outputs[0]);
  return source.dtype != result.dtype && source.bytes() == result.bytes() &&
         source.dim_order == result.dim_order;
}

std::unordered_set<std::string_view> integer_conversions(const Graph& graph) {
  std::vector<bool> has_other_use(graph.values.size());
  for (const ValueId id : tensors_in(graph.outputs)) has_other_use[index_of(id)] = true;
  std::unordered_set<std::string_view> names;
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const TensorList operands = tensors_in(node.arguments);
    const bool is_step = is_integer_step(graph, node) && graph.type(operands[0]).dtype != DType::i8;
    if (is_step &&
        (graph.type(node.outputs[0]).dtype == DType::i8 || !has_other_use[index_of(node.outputs[0])])) {
      names.insert(node.name);
    } else {
      for (const ValueId id : operands) has_other_use[index_of(id)] = true;
    }
  }
  return names;
}

}  // namespace neutrond
