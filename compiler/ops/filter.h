#pragma once

#include <optional>
#include <vector>

#include "compiler/ops/context.h"

namespace neutrond::ops {

inline constexpr Rule kConstantWeights{
    "weights.constant", "Weights must be int8 constants, and a bias must be constant.",
    "Quantize the layer's weights. For a product of two activations, use bmm."};
inline constexpr Rule kSymmetricWeights{
    "weights.symmetric",
    "Weights must have zero point 0, and one scale for the tensor or for each output channel.",
    "Quantize the weights symmetrically."};
inline constexpr Rule kAccumulator{
    .id = "weights.accumulator",
    .demand = "A layer's sum with its bias must fit 32 bits for every input.",
    .remedy = "Sum in two stages, or calibrate again if a scale is tiny beside the bias or the other scales.",
    .is_numeric = true};

/// A layer's parameters before its input's scale is known.
struct Layer {
  Array weights;  // int8, with the output channels on axis 0.
  std::vector<float> scales;
  std::vector<double> bias;  // Real numbers; empty if there are none.

  /// Some of the output channels.
  Layer channels(int64_t first, int64_t count) const;
};

/// Reads constant weights whose output channels are on `channel_axis`, 0 or 1.
std::optional<Layer> layer_of(Context& ctx, ValueId weights, int channel_axis);
/// Reads a bias of one number, or one for each of `channels`. None gives zeros.
std::optional<std::vector<double>> bias_of(Context& ctx, const Argument& bias, int64_t channels);

/// A layer that multiplies the sum of its inputs by `factor`. Nothing, if they are too many for that.
std::optional<Layer> summing_layer(Context& ctx, const Shape& shape, double factor);

/// CONV_2D, DEPTHWISE_CONV_2D or TRANSPOSE_CONV of an [N,C,H,W] tensor, without padding. The window's
/// size is that of the weights.
TensorId convolve(Context& ctx, Code code, TensorId x, const Layer& layer, npu::Window window,
                  Quantization out);
/// Contracts the axes of `x` from `first_feature_axis` on.
TensorId dense(Context& ctx, TensorId x, size_t first_feature_axis, const Layer& layer, Quantization out);

/// Rounds the bias to the units of the accumulator, and checks that no sum overflows.
npu::Filter filter_of(Context& ctx, const Layer& layer, Quantization in, Quantization out);

}  // namespace neutrond::ops
