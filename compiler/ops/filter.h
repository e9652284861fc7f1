#pragma once

#include <array>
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
inline constexpr Rule kFilterDefect{
    .id = "conv.defect",
    .demand =
        "The converter fails on a 4096x1 kernel and on a 32x24 kernel over 80 channels; if transposed, on "
        "any kernel of length 4096 and on a 16x8x32x64 input (NXP's tickets AIR-14679 and AIR-14853).",
    .remedy = "Change the kernel or the batch size.",
    .sdks = "3.1.3, 3.2"};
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
std::optional<Layer> layer_of(Site& site, ValueId weights, int channel_axis);
/// Reads a bias of one number, or one for each of `channels`. None gives zeros.
std::optional<std::vector<double>> bias_of(Site& site, const Argument& bias, int64_t channels);

/// A layer that multiplies the sum of its inputs by `factor`. Nothing, if they are too many for that.
std::optional<Layer> summing_layer(Site& site, const Shape& shape, double factor);

/// Whether a convolution that is not transposed may have this kernel over these input channels.
bool takes_kernel(const Target& target, std::array<int64_t, 2> size, int64_t channels);
/// Refuses a kernel over an [N,C,H,W] input that is too large, or that the converter fails on.
bool check_kernel(Site& site, Code code, const Shape& input, std::array<int64_t, 2> size);

/// CONV_2D, DEPTHWISE_CONV_2D or TRANSPOSE_CONV of an [N,C,H,W] tensor, without padding. The window's
/// size is that of the weights.
TensorId convolve(Site& site, Code code, TensorId x, const Layer& layer, litert::Window window,
                  Quantization out);
/// Contracts the axes of `x` from `first_feature_axis` on.
TensorId dense(Site& site, TensorId x, size_t first_feature_axis, const Layer& layer, Quantization out);

/// Rounds the bias to the units of the accumulator, and checks that no sum overflows.
litert::Filter filter_of(Site& site, const Layer& layer, Quantization in, Quantization out);

}  // namespace neutrond::ops
