#include "compiler/cpu/tolerance.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "common/formats/pte/cpu_kernels.h"
#include "compiler/graph/arguments.h"

namespace neutrond::cpu {
namespace {

// clang-format off
constexpr auto kElementwise = std::to_array<std::string_view>({
    "abs", "acos", "acosh", "add", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and", "bitwise_not",
    "bitwise_or", "bitwise_xor", "ceil", "clamp", "cos", "cosh", "div", "elu", "eq", "erf", "exp", "expm1",
    "floor", "fmod", "ge", "gelu", "gt", "hardtanh", "isinf", "isnan", "le", "leaky_relu", "log", "log10",
    "log1p", "log2", "logical_and", "logical_not", "logical_or", "logical_xor", "lt", "maximum", "minimum",
    "mul", "ne", "neg", "pow", "reciprocal", "relu", "remainder", "round", "rsqrt", "sigmoid", "sign", "sin",
    "sinh", "sqrt", "sub", "tan", "tanh", "trunc", "where"});
// clang-format on
static_assert(std::ranges::is_sorted(kElementwise));

bool quantizes_per_tensor(const Node& node) {
  return (node.op == "quantized_decomposed::quantize_per_tensor" ||
          node.op == "quantized_decomposed::dequantize_per_tensor") &&
         node.overload == "out" && node.outputs.size() == 1 && !node.arguments.empty() &&
         std::holds_alternative<ValueId>(node.arguments[0]);
}

/// These kernels walk the bytes of the operand and of the result in step, and look at no dim order.
bool quantizes_in_step(const Graph& graph, const Node& node) {
  if (!quantizes_per_tensor(node)) return false;
  const TensorType& from = graph.type(std::get<ValueId>(node.arguments[0]));
  const TensorType& to = graph.type(node.outputs[0]);
  return from.shape == to.shape && same_bytes(from.shape, from.dim_order, to.dim_order);
}

}  // namespace

bool is_channels_last(const TensorType& type) {
  return (type.rank() == 4 || type.rank() == 5) && type.dim_order == channels_last_order(type.shape.size());
}

bool is_elementwise(const Node& node) {
  constexpr std::string_view kPrefix = "aten::";
  if (node.overwrites || node.outputs.size() != 1) return false;
  return quantizes_per_tensor(node) ||
         (node.op.starts_with(kPrefix) &&
          std::ranges::binary_search(kElementwise, std::string_view(node.op).substr(kPrefix.size())));
}

bool takes_its_dim_orders(const Graph& graph, const Node& node) {
  if (!is_executorchs_kernel(node.op)) return true;
  TensorList tensors = tensors_in(node.arguments);
  tensors.insert(tensors.end(), node.outputs.begin(), node.outputs.end());
  const auto all = [&](auto predicate) {
    return std::ranges::all_of(tensors, [&](ValueId id) { return predicate(graph.type(id)); });
  };
  if (all([](const TensorType& type) { return type.is_contiguous(); })) return true;
  if (!all([](const TensorType& type) { return type.is_contiguous() || is_channels_last(type); }))
    return false;
  if (node.op.starts_with("dim_order_ops::") || quantizes_in_step(graph, node)) return true;

  const TensorType& result = graph.type(tensors.back());
  if (is_elementwise(node) || node.op == "aten::copy_") {
    return all([&](const TensorType& type) { return type.shape == result.shape && is_channels_last(type); });
  }
  if (result.rank() != 4 || result.dim_order != graph.type(tensors.front()).dim_order) return false;
  if (const auto call = match(node, kConvolution)) return !call->flag("transposed");
  return node.op == "aten::max_pool2d_with_indices" && all(is_channels_last);
}

}  // namespace neutrond::cpu
