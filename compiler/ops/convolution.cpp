#include <algorithm>

#include "compiler/ops/build.h"
#include "compiler/ops/filter.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

using Pair = std::array<int64_t, 2>;

/// Zeros cost flash and cycles as other weights do.
constexpr int64_t kMostGrowth = 64;

constexpr Rule kDimensions{.id = "conv.dimensions",
                           .demand = "A convolution must have one or two spatial axes.",
                           .remedy = "Factor a 3-D convolution into 2-D ones."};
constexpr Rule kConvWindow{.id = "conv.window",
                           .demand = "A convolution's kernel, stride and dilation have a largest size.",
                           .remedy = "Use a smaller kernel, stride or dilation.",
                           .limit = &Target::max_window};
constexpr Rule kGroups{.id = "conv.groups",
                       .demand = "A convolution that is not depthwise has a largest number of groups.",
                       .remedy = "Use fewer groups, or one for each input channel.",
                       .limit = &Target::max_groups};
constexpr Rule kTransposedStride{.id = "conv.transposed_stride",
                                 .demand = "A transposed convolution has a largest stride.",
                                 .remedy = "Upsample, then convolve; or use two layers of stride 2.",
                                 .limit = &Target::max_transposed_stride};
constexpr Rule kTransposedChannels{
    .id = "conv.transposed_channels",
    .demand = "Each group of a transposed convolution needs two or more input channels.",
    .remedy = "Upsample, then convolve."};
constexpr Rule kTransposedGrowth{
    .id = "conv.transposed_dilation",
    .demand = "Filling in a transposed convolution's dilation may make its kernel at most 64 times as large.",
    .remedy = "Use a smaller dilation."};

constexpr Rewrite kConv1d{"conv_1d", "A 1-D convolution is a 2-D one of height 1."};
constexpr Rewrite kGrouped{
    "grouped_conv", "A grouped convolution is a slice and a convolution for each group, concatenated."};
constexpr Rewrite kDepthMultiplier{"depth_multiplier",
                                   "A depth multiplier repeats the input's channels first."};
constexpr Rewrite kZeroTaps{
    "zero_taps",
    "A transposed convolution's kernel gets zeros for its dilation, its output padding or a stride beyond "
    "its size. The converter has defects with output padding (NXP's ticket AIR-14852)."};

/// A convolution's arguments, with 1-D ones given a height of 1.
struct Geometry {
  Shape input;
  Shape weights;
  litert::Window window;
  Pair padding{};
  Pair output_padding{};
  bool transposed = false;
  int64_t groups = 1;
};

std::optional<Pair> spatial_pair(const IntList& list, size_t axes, int64_t neutral) {
  if (list.size() != 1 && list.size() != axes) return std::nullopt;
  if (std::ranges::min(list) < neutral) return std::nullopt;
  return Pair{axes == 1 ? neutral : list.front(), list.back()};
}

std::optional<Geometry> geometry_of(const Site& site) {
  Geometry geometry{.input = site.shape_of(site.argument(0)),
                    .weights = site.shape_of(site.argument(1)),
                    .transposed = flag_at(site.node, 6),
                    .groups = int_at(site.node, 8)};
  const size_t axes = geometry.input.size() - 2;
  if (geometry.weights.size() != geometry.input.size() || site.shape.size() != geometry.input.size())
    return std::nullopt;
  const std::optional<Pair> stride = spatial_pair(ints_at(site.node, 3), axes, 1);
  const std::optional<Pair> padding = spatial_pair(ints_at(site.node, 4), axes, 0);
  const std::optional<Pair> dilation = spatial_pair(ints_at(site.node, 5), axes, 1);
  const std::optional<Pair> extra =
      geometry.transposed ? spatial_pair(ints_at(site.node, 7), axes, 0) : Pair{};
  if (!stride || !padding || !dilation || !extra) return std::nullopt;
  if (axes == 1) {
    geometry.input.insert(geometry.input.begin() + 2, 1);
    geometry.weights.insert(geometry.weights.begin() + 2, 1);
  }
  geometry.window = {{geometry.weights[2], geometry.weights[3]}, *stride, *dilation};
  geometry.padding = *padding;
  geometry.output_padding = *extra;

  if (geometry.groups < 1 || geometry.weights[0] % geometry.groups != 0) return std::nullopt;
  const int64_t inputs = geometry.transposed ? geometry.weights[0] : geometry.weights[1] * geometry.groups;
  const int64_t outputs = geometry.transposed ? geometry.weights[1] * geometry.groups : geometry.weights[0];
  return inputs == geometry.input[1] && outputs == site.shape[1] ? std::optional(geometry) : std::nullopt;
}

bool check_window(Site& site, const Geometry& geometry) {
  const auto& [size, stride, dilation] = geometry.window;
  return site.at_most(
      kConvWindow,
      static_cast<double>(std::max({size[0], size[1], stride[0], stride[1], dilation[0], dilation[1]})));
}

/// Convolves each group's channels on their own.
template <typename LowerGroup>
TensorId by_groups(Site& site, TensorId x, const Geometry& geometry, LowerGroup lower_group) {
  if (geometry.groups > 1) site.rewrite(kGrouped);
  if (!site.at_most(kGroups, static_cast<double>(geometry.groups))) return site.stand_in();
  const int64_t channels = geometry.input[1] / geometry.groups;
  std::vector<TensorId> parts;
  parts.reserve(geometry.groups);
  for (int64_t group = 0; group < geometry.groups; ++group) {
    parts.push_back(lower_group(slice(site, x, 1, group * channels, channels), group));
  }
  return concatenate(site, parts, 1);
}

TensorId regular(Site& site, TensorId x, const Layer& layer, const Geometry& geometry) {
  const Shape padding = {0, 0, geometry.padding[0], geometry.padding[1]};
  const auto padded = [&](TensorId part) {
    return pad(site, part, padding, padding, site.parameters_of(part).quantize(0));
  };
  const int64_t inputs = geometry.input[1];
  const int64_t per_group = geometry.weights[0] / geometry.groups;
  if (geometry.groups == inputs && (inputs > 1 || per_group == 1)) {
    if (per_group > 1) {
      site.rewrite(kDepthMultiplier);
      const Shape& in = geometry.input;
      x = expand(site, reshape(site, x, {in[0], inputs, 1, in[2], in[3]}),
                 {in[0], inputs, per_group, in[2], in[3]});
      x = reshape(site, x, {in[0], inputs * per_group, in[2], in[3]});
    }
    return convolve(site, Code::depthwise_conv_2d, padded(x), layer, geometry.window, site.out);
  }
  return by_groups(site, x, geometry, [&](TensorId part, int64_t group) {
    return convolve(site, Code::conv_2d, padded(part), layer.channels(group * per_group, per_group),
                    geometry.window, site.out);
  });
}

/// The weights with their taps `dilation` apart, in a kernel of the given size.
Array spread(const Array& weights, Pair dilation, Pair size) {
  const Shape& from = weights.shape();
  const Bytes source = weights.bytes();
  std::vector<uint8_t> target(from[0] * from[1] * size[0] * size[1]);
  const uint8_t* tap = source.data();
  for (int64_t plane = 0; plane < from[0] * from[1]; ++plane) {
    for (int64_t row = 0; row < from[2]; ++row) {
      for (int64_t column = 0; column < from[3]; ++column) {
        target[(plane * size[0] + row * dilation[0]) * size[1] + column * dilation[1]] = *tap++;
      }
    }
  }
  return {TensorType::contiguous(DType::i8, {from[0], from[1], size[0], size[1]}), Bytes(std::move(target))};
}

TensorId transposed(Site& site, TensorId x, const Layer& layer, const Geometry& geometry) {
  const auto& [size, stride, dilation] = geometry.window;
  const int64_t inputs = geometry.input[1] / geometry.groups;
  const int64_t outputs = geometry.weights[1];
  site.at_most(kTransposedStride, static_cast<double>(std::max(stride[0], stride[1])));
  if (inputs == 1) site.refuse(kTransposedChannels, "1", "2");

  // The operator computes the whole result, which is then cropped.
  Pair kernel{};
  Shape begin = {0, 0, geometry.padding[0], geometry.padding[1]};
  Shape cropped = {geometry.input[0], outputs, 0, 0};
  for (const int i : {0, 1}) {
    const int64_t reach = (size[i] - 1) * dilation[i] + 1;
    kernel[i] =
        std::max(reach + std::max<int64_t>(geometry.output_padding[i] - geometry.padding[i], 0), stride[i]);
    cropped[2 + i] = (geometry.input[2 + i] - 1) * stride[i] + reach + geometry.output_padding[i] -
                     2 * geometry.padding[i];
  }
  if (kernel != size) site.rewrite(kZeroTaps);
  if (!site.at_most(kConvWindow, static_cast<double>(std::max(kernel[0], kernel[1]))) ||
      !check_kernel(site, Code::transpose_conv,
                    {geometry.input[0], inputs, geometry.input[2], geometry.input[3]}, kernel)) {
    return site.stand_in();
  }
  if (kernel[0] * kernel[1] > kMostGrowth * size[0] * size[1]) {
    site.refuse(kTransposedGrowth, fmt::format("{} to {}", to_text(size), to_text(kernel)),
                fmt::format("{} times", kMostGrowth));
    return site.stand_in();
  }
  if (const int64_t taps = kernel[0] * kernel[1] * geometry.input[1]; taps > (int64_t{1} << 28) / outputs) {
    site.refuse(kSize, fmt::format("{} x {} weights", outputs, taps));
    return site.stand_in();
  }

  return by_groups(site, x, geometry, [&](TensorId part, int64_t group) {
    // All groups share one list of scales.
    Layer own{layer.weights.slice(1, group * inputs, inputs),
              layer.scales,
              {layer.bias.begin() + group * outputs, layer.bias.begin() + (group + 1) * outputs}};
    if (kernel != size) own.weights = spread(own.weights, dilation, kernel);
    return slice(site, convolve(site, Code::transpose_conv, part, own, {.stride = stride}, site.out), begin,
                 cropped);
  });
}

TensorId lower_convolution(Site& site) {
  const size_t rank = site.shape_of(site.argument(0)).size();
  if (rank != 3 && rank != 4) {
    site.refuse(kDimensions, fmt::format("an input of rank {}", rank), "rank 3 or 4");
    return site.stand_in();
  }
  const std::optional<Geometry> geometry = geometry_of(site);
  if (!geometry) return site.malformed("arguments that do not fit the shapes");
  if (rank == 3) site.rewrite(kConv1d);

  const bool fits = check_window(site, *geometry);
  const TensorId x = reshape(site, site.exact(site.argument(0)), geometry->input);
  std::optional<Layer> layer = layer_of(site, site.argument(1), geometry->transposed ? 1 : 0);
  if (!layer) return site.stand_in();
  std::optional<std::vector<double>> bias = bias_of(site, site.node.arguments[2], site.shape[1]);
  if (!fits || !bias) return site.stand_in();
  const Shape& sizes = layer->weights.shape();
  layer->weights =
      layer->weights.reshape({sizes[0], sizes[1], geometry->window.size[0], geometry->window.size[1]});
  layer->bias = *std::move(bias);

  const TensorId y =
      geometry->transposed ? transposed(site, x, *layer, *geometry) : regular(site, x, *layer, *geometry);
  const Shape result = site.shape_of(y);
  return rank == 3 && result.size() == 4 ? reshape(site, y, {result[0], result[1], result[3]}) : y;
}

}  // namespace

Family convolution_family() {
  return {
      "Convolution",
      {{"aten::convolution", "TTtIIIbIi", lower_convolution, "CONV_2D, DEPTHWISE_CONV_2D or TRANSPOSE_CONV"}},
      {&kDimensions, &kConvWindow, &kGroups, &kTransposedStride, &kTransposedChannels, &kTransposedGrowth},
      {&kConv1d, &kGrouped, &kDepthMultiplier, &kZeroTaps}};
}

}  // namespace neutrond::ops
