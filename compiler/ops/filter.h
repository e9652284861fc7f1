#pragma once

#include <optional>
#include <vector>

#include "compiler/ops/site.h"

namespace neutrond::ops {

inline constexpr Rule kConstantWeights{
    .id = "weights.constant",
    .demand = "Weights must be int8 constants, and a bias must be constant.",
    .remedy = "Quantize the layer's weights. For a product of two activations, use bmm."};
inline constexpr Rule kSymmetricWeights{
    .id = "weights.symmetric",
    .demand = "Weights must have zero point 0, and one scale for the tensor or for each output channel.",
    .remedy = "Quantize the weights symmetrically."};
inline constexpr Rule kFilterVolume{
    .id = "weights.volume",
    .demand = "A filter's height, times its width, times the input channels rounded up to 8, has a limit.",
    .remedy = "Use a smaller kernel or fewer channels, or split the layer in two.",
    .limit = &Target::max_filter_volume};
inline constexpr Rule kAccumulator{
    .id = "weights.accumulator",
    .demand = "A layer's sum with its bias must fit 32 bits for every input.",
    .remedy = "Calibrate again: a scale is tiny beside the bias or the other scales.",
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
std::optional<Layer> layer_of(Site& site, ValueId weights, int channel_axis);
/// Reads a bias of one number, or one for each of `channels`. None gives zeros.
std::optional<std::vector<double>> bias_of(Site& site, const Argument& bias, int64_t channels);

/// A layer that multiplies the sum of its inputs by `factor`.
Layer summing_layer(const Shape& shape, double factor);

bool fits_filter_volume(const Target& target, int64_t window, int64_t channels);

/// CONV_2D, DEPTHWISE_CONV_2D or TRANSPOSE_CONV of an [N,C,H,W] tensor, without padding. The window's
/// size is that of the weights.
TensorId convolve(Site& site, Code code, TensorId x, const Layer& layer, litert::Window window,
                  Quantization out);
/// Contracts the axes of `x` from `first_feature_axis` on.
TensorId dense(Site& site, TensorId x, size_t first_feature_axis, const Layer& layer, Quantization out);

/// Rounds the bias to the units of the accumulator, and checks that no sum overflows.
litert::Filter filter_of(Site& site, const Layer& layer, Quantization in, Quantization out);

}  // namespace neutrond::ops
