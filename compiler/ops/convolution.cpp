#include <algorithm>

#include "compiler/ops/build.h"
#include "compiler/ops/filter.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

/// Zeros cost flash and cycles as other weights do.
constexpr int64_t kMostGrowth = 64;

constexpr Rule kDimensions{"conv.dimensions", "A convolution must have one or two spatial axes.",
                           "Factor a 3-D convolution into 2-D ones."};
constexpr Rule kGroups{"conv.groups", "A convolution that is not depthwise has a largest number of groups.",
                       "Use fewer groups, or one for each input channel.", &Target::max_groups};
constexpr Rule kTransposedGrowth{
    "conv.transposed_dilation",
    "Zeros for a transposed convolution's dilation and stride may make its kernel at most 64 times as large.",
    "Use a smaller dilation or stride."};

constexpr Rewrite kConv1d{"conv_1d", "A 1-D convolution is a 2-D one of height 1."};
constexpr Rewrite kGrouped{
    "grouped_conv", "A grouped convolution is a slice and a convolution for each group, concatenated."};
constexpr Rewrite kDepthMultiplier{"depth_multiplier",
                                   "A depth multiplier repeats the input's channels first."};
constexpr Rewrite kZeroTaps{
    "zero_taps",
    "A transposed convolution's kernel gets zeros for its dilation, its output padding or a stride beyond "
    "its size. The converter has defects with output padding (NXP's ticket AIR-14852)."};

constexpr Rewrite kSubPixel{"sub_pixel",
                            "A transposed convolution that TRANSPOSE_CONV does not take is a plain one, with "
                            "output channels for each phase of its stride, and a pixel shuffle."};

/// A convolution's arguments, with 1-D ones given a height of 1.
struct Geometry {
  Shape input;
  Shape weights;
  npu::Window window;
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

std::optional<Geometry> geometry_of(const Context& ctx) {
  Geometry geometry{.input = ctx.shape_of(ctx.input()),
                    .weights = ctx.shape_of(ctx.tensor("weight")),
                    .transposed = ctx.flag("transposed"),
                    .groups = ctx.integer("groups")};
  const size_t axes = geometry.input.size() - 2;
  if (geometry.weights.size() != geometry.input.size() || ctx.shape.size() != geometry.input.size())
    return std::nullopt;
  const std::optional<Pair> stride = spatial_pair(ctx.ints("stride"), axes, 1);
  const std::optional<Pair> padding = spatial_pair(ctx.ints("padding"), axes, 0);
  const std::optional<Pair> dilation = spatial_pair(ctx.ints("dilation"), axes, 1);
  const std::optional<Pair> extra =
      geometry.transposed ? spatial_pair(ctx.ints("output_padding"), axes, 0) : Pair{};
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
  return inputs == geometry.input[1] && outputs == ctx.shape[1] ? std::optional(geometry) : std::nullopt;
}

/// Convolves each group's channels on their own.
template <typename LowerGroup>
TensorId by_groups(Context& ctx, TensorId x, const Geometry& geometry, LowerGroup lower_group) {
  if (geometry.groups > 1) ctx.rewrite(kGrouped);
  if (!ctx.at_most(kGroups, static_cast<double>(geometry.groups))) return ctx.stand_in();
  const int64_t channels = geometry.input[1] / geometry.groups;
  std::vector<TensorId> parts;
  parts.reserve(geometry.groups);
  for (int64_t group = 0; group < geometry.groups; ++group) {
    parts.push_back(lower_group(ctx.slice(x, 1, group * channels, channels), group));
  }
  return ctx.concatenate(parts, 1);
}

TensorId regular(Context& ctx, TensorId x, const Layer& layer, const Geometry& geometry) {
  const Shape padding = {0, 0, geometry.padding[0], geometry.padding[1]};
  const auto padded = [&](TensorId part) {
    return ctx.pad(part, padding, padding, ctx.parameters_of(part).quantize(0));
  };
  const int64_t inputs = geometry.input[1];
  const int64_t per_group = geometry.weights[0] / geometry.groups;
  if (geometry.groups == inputs && (inputs > 1 || per_group == 1)) {
    if (per_group > 1) {
      ctx.rewrite(kDepthMultiplier);
      const Shape& in = geometry.input;
      x = broadcast(ctx, ctx.reshape(x, {in[0], inputs, 1, in[2], in[3]}),
                    {in[0], inputs, per_group, in[2], in[3]});
      x = ctx.reshape(x, {in[0], inputs * per_group, in[2], in[3]});
    }
    return convolve(ctx, Code::depthwise_conv_2d, padded(x), layer, geometry.window, ctx.out);
  }
  return by_groups(ctx, x, geometry, [&](TensorId part, int64_t group) {
    return convolve(ctx, Code::conv_2d, padded(part), layer.channels(group * per_group, per_group),
                    geometry.window, ctx.out);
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

/// For a transposed convolution whose kernel grows to this size.
bool check_growth(Context& ctx, const Geometry& geometry, Pair kernel) {
  const Pair& size = geometry.window.size;
  if (kernel[0] * kernel[1] > kMostGrowth * size[0] * size[1]) {
    ctx.refuse(kTransposedGrowth, fmt::format("{} to {}", to_text(size), to_text(kernel)),
               fmt::format("{} times", kMostGrowth));
    return false;
  }
  const int64_t taps = kernel[0] * kernel[1] * geometry.input[1];
  if (taps <= (int64_t{1} << 28) / geometry.weights[1]) return true;
  ctx.refuse(npu::kSize, fmt::format("{} x {} weights", geometry.weights[1], taps));
  return false;
}

/// The result at `stride * i + phase` is a plain convolution of the input around i, with every stride-th tap.
TensorId by_phases(Context& ctx, TensorId x, const Layer& layer, const Geometry& geometry,
                   const Shape& result) {
  ctx.rewrite(kSubPixel);
  const auto& [size, stride, dilation] = geometry.window;
  const int64_t groups = geometry.groups;
  const int64_t inputs = geometry.input[1] / groups;
  const int64_t outputs = geometry.weights[1];
  Pair taps{};
  Pair count{};
  Shape before(4);
  Shape after(4);
  Shape begin(4);
  for (const int i : {0, 1}) {
    const int64_t skipped = geometry.padding[i] / stride[i];
    taps[i] = (geometry.window.reach(i) + stride[i] - 1) / stride[i];
    begin[2 + i] = geometry.padding[i] % stride[i];
    count[i] = (begin[2 + i] + result[2 + i] + stride[i] - 1) / stride[i];
    before[2 + i] = taps[i] - 1 - skipped;
    after[2 + i] = skipped + count[i] - geometry.input[2 + i];
  }
  const Pair kernel = {taps[0] * stride[0], taps[1] * stride[1]};
  if (!check_growth(ctx, geometry, kernel) || !ctx.check_size(result)) return ctx.stand_in();

  // With the phases outside the channels, the shuffle moves whole pixels, and in one dimension nothing.
  const int64_t phases = stride[0] * stride[1];
  const Array split = spread(layer.weights, dilation, kernel)
                          .reshape({outputs, groups, inputs, taps[0], stride[0], taps[1], stride[1]});
  Layer plain{split.reverse(3)
                  .reverse(5)
                  .permute({1, 4, 6, 0, 2, 3, 5})
                  .reshape({groups * phases * outputs, inputs, taps[0], taps[1]})};
  for (int64_t channel = 0; channel < groups * phases * outputs; ++channel) {
    plain.scales.push_back(layer.scales[channel % layer.scales.size()]);
    plain.bias.push_back(layer.bias[channel / (phases * outputs) * outputs + channel % outputs]);
  }
  x = ctx.pad(x, before, after, ctx.parameters_of(x).quantize(0));
  if (!ctx.check_size(ctx.shape_of(x))) return ctx.stand_in();
  x = regular(ctx, x, plain, {.input = ctx.shape_of(x), .weights = plain.weights.shape(), .groups = groups});
  if (ctx.shape_of(x).size() != 4) return ctx.stand_in();
  x = ctx.reshape(ctx.permute(x, {0, 2, 3, 1}),
                  {result[0] * count[0], count[1], groups, stride[0], stride[1], outputs});
  x = ctx.reshape(ctx.permute(x, {0, 3, 1, 4, 2, 5}),
                  {result[0], count[0] * stride[0], count[1] * stride[1], groups * outputs});
  return ctx.slice(ctx.permute(x, {0, 3, 1, 2}), begin, {result[0], groups * outputs, result[2], result[3]});
}

TensorId transposed(Context& ctx, TensorId x, const Layer& layer, const Geometry& geometry) {
  const auto& [size, stride, dilation] = geometry.window;
  const int64_t inputs = geometry.input[1] / geometry.groups;
  const int64_t outputs = geometry.weights[1];

  // The operator computes the whole result, which is then cropped.
  Pair kernel{};
  Shape begin = {0, 0, geometry.padding[0], geometry.padding[1]};
  Shape cropped = {geometry.input[0], outputs, 0, 0};
  for (const int i : {0, 1}) {
    const int64_t reach = geometry.window.reach(i);
    kernel[i] =
        std::max(reach + std::max<int64_t>(geometry.output_padding[i] - geometry.padding[i], 0), stride[i]);
    cropped[2 + i] = (geometry.input[2 + i] - 1) * stride[i] + reach + geometry.output_padding[i] -
                     2 * geometry.padding[i];
  }
  const Shape group_input = {geometry.input[0], inputs, geometry.input[2], geometry.input[3]};
  if (!ctx.takes_kernel(Code::transpose_conv, group_input, {kernel, stride}) && ctx.may_rewrite())
    return by_phases(ctx, x, layer, geometry, cropped);
  if (kernel != size) ctx.rewrite(kZeroTaps);
  if (!ctx.check_kernel(Code::transpose_conv, group_input, {kernel, stride})) return ctx.stand_in();
  if (!check_growth(ctx, geometry, kernel)) return ctx.stand_in();

  return by_groups(ctx, x, geometry, [&](TensorId part, int64_t group) {
    // All groups share one list of scales.
    Layer own{layer.weights.slice(1, group * inputs, inputs),
              layer.scales,
              {layer.bias.begin() + group * outputs, layer.bias.begin() + (group + 1) * outputs}};
    if (kernel != size) own.weights = spread(own.weights, dilation, kernel);
    return ctx.slice(convolve(ctx, Code::transpose_conv, part, own, {.stride = stride}, ctx.out), begin,
                     cropped);
  });
}

TensorId lower_convolution(Context& ctx) {
  const size_t rank = ctx.shape_of(ctx.input()).size();
  if (rank != 3 && rank != 4) {
    ctx.refuse(kDimensions, fmt::format("an input of rank {}", rank), "rank 3 or 4");
    return ctx.stand_in();
  }
  const std::optional<Geometry> geometry = geometry_of(ctx);
  if (!geometry) return ctx.malformed("arguments that do not fit the shapes");
  if (rank == 3) ctx.rewrite(kConv1d);

  const bool fits = ctx.at_most(npu::kConvWindow, geometry->window.largest());
  const TensorId x = ctx.reshape(ctx.exact(ctx.input()), geometry->input);
  std::optional<Layer> layer = layer_of(ctx, ctx.tensor("weight"), geometry->transposed ? 1 : 0);
  if (!layer) return ctx.stand_in();
  std::optional<std::vector<double>> bias = bias_of(ctx, ctx.argument("bias"), ctx.shape[1]);
  if (!fits || !bias) return ctx.stand_in();
  const Shape& sizes = layer->weights.shape();
  layer->weights =
      layer->weights.reshape({sizes[0], sizes[1], geometry->window.size[0], geometry->window.size[1]});
  layer->bias = *std::move(bias);

  const TensorId y =
      geometry->transposed ? transposed(ctx, x, *layer, *geometry) : regular(ctx, x, *layer, *geometry);
  const Shape result = ctx.shape_of(y);
  return rank == 3 && result.size() == 4 ? ctx.reshape(y, {result[0], result[1], result[3]}) : y;
}

}  // namespace

Family convolution_family() {
  // clang-format off
  return {"Convolution", {
      {kConvolution, lower_convolution, "CONV_2D, DEPTHWISE_CONV_2D or TRANSPOSE_CONV", Scheme::weighted,
       "conv1d conv2d conv_transpose1d conv_transpose2d",
       {&kDimensions, &npu::kConvWindow, &kGroups, &npu::kTransposedStride, &npu::kTransposedChannels,
        &kTransposedGrowth}, {&kConv1d, &kGrouped, &kDepthMultiplier, &kZeroTaps, &kSubPixel}}}};
  // clang-format on
}

}  // namespace neutrond::ops
