#include "compiler/graph/quantizers.h"

#include <algorithm>

#include "compiler/graph/arguments.h"

namespace neutrond {
namespace {

/// A dequantize node has one more argument than a quantize node: the type of its result.
bool has_form(const Node& node, std::string_view suffix, std::string_view dequantize_signature) {
  if (is_quantize(node)) dequantize_signature.remove_suffix(1);
  return node.op.ends_with(suffix) && node.outputs.size() == 1 && has_signature(node, dequantize_signature);
}

std::optional<Quantizer> as_quantizer(const Graph& graph, const Node& node, DType from, DType to) {
  if (!has_form(node, "quantize_per_tensor", "Tniii__")) return std::nullopt;
  const TensorType& source = graph.type(tensor_at(node, 0));
  const TensorType& result = graph.type(node.outputs[0]);
  const double scale = *number_at(node, 1);
  const int64_t zero_point = int_at(node, 2);
  const int64_t low = int_at(node, 3);
  const int64_t high = int_at(node, 4);
  // The kernel walks both tensors in memory order, so they must lie alike.
  const bool types_fit = source.dtype == from && result.dtype == to && source.shape == result.shape &&
                         same_bytes(source.shape, source.dim_order, result.dim_order);
  const bool numbers_fit = is_usable_scale(scale) && zero_point >= -128 && zero_point <= 127 && -128 <= low &&
                           low <= high && high <= 127;
  if (!types_fit || !numbers_fit) return std::nullopt;
  return Quantizer{tensor_at(node, 0),
                   {static_cast<float>(scale), static_cast<int32_t>(zero_point)},
                   static_cast<int>(low),
                   static_cast<int>(high)};
}

std::optional<std::vector<double>> channel_numbers(const Graph& graph, ValueId id, int64_t channels) {
  const std::optional<Array>& constant = graph[id].constant;
  if (!constant || !Array::is_numeric(constant->dtype()) || constant->elements() != channels)
    return std::nullopt;
  return constant->numbers();
}

}  // namespace

bool is_quantize(const Node& node) { return node.op.starts_with("quantized_decomposed::quantize_"); }
bool is_dequantize(const Node& node) { return node.op.starts_with("quantized_decomposed::dequantize_"); }

bool is_usable_scale(double scale) { return scale >= 0x1p-60 && scale <= 0x1p60; }

std::optional<Quantizer> as_quantize(const Graph& graph, const Node& node) {
  return is_quantize(node) ? as_quantizer(graph, node, DType::f32, DType::i8) : std::nullopt;
}

std::optional<Quantizer> as_dequantize(const Graph& graph, const Node& node) {
  return is_dequantize(node) ? as_quantizer(graph, node, DType::i8, DType::f32) : std::nullopt;
}

size_t QuantizedConstant::channel_of(int64_t position) const {
  if (!axis) return 0;
  return position / element_count(std::span(values.shape()).subspan(*axis + 1)) % values.shape()[*axis];
}

std::vector<double> QuantizedConstant::real_numbers() const {
  std::vector<double> numbers = values.numbers();
  for (size_t i = 0; i < numbers.size(); ++i) {
    const size_t channel = channel_of(static_cast<int64_t>(i));
    numbers[i] = (numbers[i] - zero_points[channel]) * scales[channel];
  }
  return numbers;
}

std::optional<QuantizedConstant> as_quantized_constant(const Graph& graph, const Node& node) {
  if (!is_quantize(node) && !is_dequantize(node)) return std::nullopt;
  const bool per_channel = has_form(node, "quantize_per_channel", "TTtiii__");
  if (!per_channel && !has_form(node, "quantize_per_tensor", "Tniii__")) return std::nullopt;
  const std::optional<Array>& values = graph[tensor_at(node, 0)].constant;
  if (!values || !Array::is_numeric(values->dtype()) ||
      values->shape() != graph.type(node.outputs[0]).shape) {
    return std::nullopt;
  }

  QuantizedConstant result{.values = *values};
  result.low = int_at(node, per_channel ? 4 : 3);
  result.high = int_at(node, per_channel ? 5 : 4);
  if (per_channel) {
    result.axis = axis_in(int_at(node, 3), std::ssize(values->shape()));
    if (!result.axis) return std::nullopt;
    const int64_t channels = values->shape()[*result.axis];
    auto scales = channel_numbers(graph, tensor_at(node, 1), channels);
    if (!scales) return std::nullopt;
    auto zero_points = is_none_at(node, 2) ? std::vector<double>(channels)
                                           : channel_numbers(graph, tensor_at(node, 2), channels);
    if (!zero_points) return std::nullopt;
    result.scales = *std::move(scales);
    result.zero_points = *std::move(zero_points);
  } else {
    result.scales = {*number_at(node, 1)};
    result.zero_points = {*number_at(node, 2)};
  }
  if (result.low > result.high || !std::ranges::all_of(result.scales, is_usable_scale)) return std::nullopt;
  return result;
}

}  // namespace neutrond
