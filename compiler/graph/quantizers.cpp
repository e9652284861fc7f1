#include "compiler/graph/quantizers.h"

#include <algorithm>

#include "compiler/graph/arguments.h"

namespace neutrond {
namespace {

constexpr Schema kQuantize =
    "quantized_decomposed::quantize_per_tensor(Tensor input, Scalar scale, int zero_point, int min, int max, "
    "any dtype)";
constexpr Schema kDequantize =
    "quantized_decomposed::dequantize_per_tensor(Tensor input, Scalar scale, int zero_point, int min, int "
    "max, any dtype, any out_dtype)";
constexpr Schema kQuantizeChannels =
    "quantized_decomposed::quantize_per_channel(Tensor input, Tensor scales, Tensor? zero_points, int axis, "
    "int min, int max, any dtype)";
constexpr Schema kDequantizeChannels =
    "quantized_decomposed::dequantize_per_channel(Tensor input, Tensor scales, Tensor? zero_points, int "
    "axis, int min, int max, any dtype, any out_dtype)";

std::optional<Quantizer> as_quantizer(const Graph& graph, const std::optional<Call>& call, DType from,
                                      DType to) {
  if (!call || call->node.outputs.size() != 1) return std::nullopt;
  const TensorType& source = graph.type(call->input());
  const TensorType& result = graph.type(call->node.outputs[0]);
  const double scale = *call->number("scale");
  const int64_t zero_point = call->integer("zero_point");
  const int64_t low = call->integer("min");
  const int64_t high = call->integer("max");
  // The kernel walks both tensors in memory order, so they must lie alike.
  const bool types_fit = source.dtype == from && result.dtype == to && source.shape == result.shape &&
                         same_bytes(source.shape, source.dim_order, result.dim_order);
  const bool numbers_fit = is_usable_scale(scale) && zero_point >= -128 && zero_point <= 127 && -128 <= low &&
                           low <= high && high <= 127;
  if (!types_fit || !numbers_fit) return std::nullopt;
  return Quantizer{call->input(),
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
  return as_quantizer(graph, match(node, kQuantize), DType::f32, DType::i8);
}

std::optional<Quantizer> as_dequantize(const Graph& graph, const Node& node) {
  return as_quantizer(graph, match(node, kDequantize), DType::i8, DType::f32);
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
  const bool per_channel = node.op.ends_with("per_channel");
  const std::optional<Call> call = is_quantize(node)
                                       ? match(node, per_channel ? kQuantizeChannels : kQuantize)
                                       : match(node, per_channel ? kDequantizeChannels : kDequantize);
  if (!call || node.outputs.size() != 1) return std::nullopt;
  const std::optional<Array>& values = graph[call->input()].constant;
  if (!values || !Array::is_numeric(values->dtype()) ||
      values->shape() != graph.type(node.outputs[0]).shape) {
    return std::nullopt;
  }

  QuantizedConstant result{.values = *values, .low = call->integer("min"), .high = call->integer("max")};
  if (per_channel) {
    result.axis = axis_in(call->integer("axis"), std::ssize(values->shape()));
    if (!result.axis) return std::nullopt;
    const int64_t channels = values->shape()[*result.axis];
    auto scales = channel_numbers(graph, call->tensor("scales"), channels);
    if (!scales) return std::nullopt;
    auto zero_points = call->is_none("zero_points")
                           ? std::vector<double>(channels)
                           : channel_numbers(graph, call->tensor("zero_points"), channels);
    if (!zero_points) return std::nullopt;
    result.scales = *std::move(scales);
    result.zero_points = *std::move(zero_points);
  } else {
    result.scales = {*call->number("scale")};
    result.zero_points = {*call->number("zero_point")};
  }
  if (result.low > result.high || !std::ranges::all_of(result.scales, is_usable_scale)) return std::nullopt;
  return result;
}

}  // namespace neutrond
