#include "compiler/ops/filter.h"

#include <algorithm>

namespace neutrond::ops {
namespace {

double sum_of_magnitudes(const Array& weights) {
  double sum = 0;
  for (const double weight : weights.numbers()) sum += std::abs(weight);
  return sum;
}

}  // namespace

Layer Layer::channels(int64_t first, int64_t count) const {
  const auto part = [&](const auto& all) {
    return all.size() <= 1 ? all
                           : std::decay_t<decltype(all)>(all.begin() + first, all.begin() + first + count);
  };
  return {weights.slice(0, first, count), part(scales), part(bias)};
}

std::optional<Layer> layer_of(Context& ctx, ValueId weights, int channel_axis) {
  const std::optional<QuantizedConstant> constant = ctx.quantized_constant(weights);
  if (!constant || constant->values.dtype() != DType::i8) {
    const bool is_constant = constant || ctx.graph[weights].constant;
    const DType dtype = constant ? constant->values.dtype() : ctx.graph.type(weights).dtype;
    ctx.refuse(kConstantWeights, is_constant ? fmt::format("{} weights", name_of(dtype))
                                             : fmt::format("computed weights: {}", ctx.origin_of(weights)));
    return std::nullopt;
  }
  const auto skewed = std::ranges::find_if(constant->zero_points, [](double zero) { return zero != 0; });
  if (skewed != constant->zero_points.end())
    ctx.refuse(kSymmetricWeights, fmt::format("zero point {}", *skewed), "0");
  if (constant->scales.size() > 1 && constant->axis != channel_axis) {
    ctx.refuse(kSymmetricWeights, fmt::format("scales along axis {}", *constant->axis),
               fmt::format("axis {}", channel_axis));
    return std::nullopt;
  }
  Axes permutation = identity_order(constant->values.shape().size());
  std::swap(permutation[0], permutation[channel_axis]);
  return Layer{constant->values.permute(permutation), {constant->scales.begin(), constant->scales.end()}};
}

std::optional<std::vector<double>> bias_of(Context& ctx, const Argument& bias, int64_t channels) {
  const auto* id = std::get_if<ValueId>(&bias);
  if (!id) return std::vector<double>(channels);
  std::optional<std::vector<double>> numbers = ctx.constant_numbers(*id);
  if (!numbers) {
    ctx.refuse(kConstantWeights, "a computed or infinite bias");
  } else if (numbers->size() == 1) {
    numbers->resize(channels, numbers->front());
  } else if (std::ssize(*numbers) != channels || ctx.shape_of(*id).back() != channels) {
    ctx.refuse(kWellFormed, fmt::format("a bias of shape {}", to_text(ctx.shape_of(*id))),
               fmt::format("[{}]", channels));
    return std::nullopt;
  }
  return numbers;
}

std::optional<Layer> summing_layer(Context& ctx, const Shape& shape, double factor) {
  // LiteRT rounds twice when it rescales a sum. Weights well above 1 make the first rounding negligible.
  constexpr int8_t kWeight = 64;
  const int64_t terms = element_count(std::span(shape).subspan(1));
  if (const double peak = 255.0 * kWeight * static_cast<double>(terms); peak >= 0x1p31) {
    ctx.refuse(kAccumulator, fmt::format("up to {:.3g}, from {} terms", peak, terms), "2^31");
    return std::nullopt;
  }
  return Layer{Array::of(DType::i8, {}, std::vector{kWeight}).broadcast(shape),
               {static_cast<float>(factor / kWeight)},
               std::vector<double>(shape[0])};
}

npu::Filter filter_of(Context& ctx, const Layer& layer, Quantization in, Quantization out) {
  const int64_t channels = layer.weights.shape()[0];
  const int64_t terms = layer.weights.elements() / channels;
  std::vector<int32_t> bias(layer.bias.size());
  double worst_bias_error = 0;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double scale = layer.scales[layer.scales.size() == 1 ? 0 : channel];
    const double unit = in.scale * scale;
    const double real_bias = bias.empty() ? 0 : layer.bias[channel];
    const double stored_bias = std::round(real_bias / unit);
    // LiteRT applies a multiplier above 1 by shifting the sum left first.
    const double growth = unit < 0.99 * out.scale ? 1 : 2.02 * unit / out.scale;
    const auto peak = [&](double magnitudes) { return (255 * magnitudes + std::abs(stored_bias)) * growth; };
    const auto own_peak = [&] { return peak(sum_of_magnitudes(layer.weights.slice(0, channel, 1))); };
    if (!is_usable_scale(scale) ||
        !(peak(128.0 * static_cast<double>(terms)) < 0x1p31 || own_peak() < 0x1p31)) {
      ctx.refuse(kAccumulator, fmt::format("up to {:.3g} in channel {}", own_peak(), channel), "2^31");
      break;
    }
    if (!bias.empty()) bias[channel] = static_cast<int32_t>(stored_bias);
    worst_bias_error = std::max(worst_bias_error, std::abs(stored_bias * unit - real_bias));
  }
  ctx.afford(kResolution, worst_bias_error, out.scale / 2);
  npu::Filter filter{layer.weights, layer.scales};
  if (!bias.empty()) filter.bias = Array::of(DType::i32, {channels}, bias);
  return filter;
}

TensorId convolve(Context& ctx, Code code, TensorId x, const Layer& layer, npu::Window window,
                  Quantization out) {
  window.size = {layer.weights.shape()[2], layer.weights.shape()[3]};
  return ctx.add({.code = code, .window = window, .filter = filter_of(ctx, layer, ctx.parameters_of(x), out)},
                 {x}, out);
}

TensorId dense(Context& ctx, TensorId x, size_t first_feature_axis, const Layer& layer, Quantization out) {
  Shape shape = ctx.shape_of(x);
  shape.resize(first_feature_axis);
  shape.push_back(layer.weights.shape()[0]);
  return ctx.add({.code = Code::fully_connected, .filter = filter_of(ctx, layer, ctx.parameters_of(x), out)},
                 {x}, out, shape);
}

}  // namespace neutrond::ops
