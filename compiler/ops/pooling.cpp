#include <algorithm>

#include "compiler/ops/build.h"
#include "compiler/ops/filter.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

constexpr Rule kPoolIndices{"pool.indices", "Nothing may read a max pool's indices.",
                            "Pool without `return_indices`."};
constexpr Rule kPoolDilation{"pool.dilation", "A max pool must not be dilated.", "Use dilation 1."};
constexpr Rule kPoolDivisors{
    "pool.divisors", "An average pool's windows may have only so many runs of equal divisors along an axis.",
    "Use `count_include_pad=True`, or less padding.", &Target::max_divisor_runs};
constexpr Rule kAdaptiveRatio{"pool.adaptive",
                              "An adaptive pool's input size must be a multiple of its output size.",
                              "Choose an input size that divides evenly, or use avg_pool2d."};

constexpr Rewrite kCeilMode{"ceil_mode", "A pool with `ceil_mode` gets more padding at the far edges."};
constexpr Rewrite kUnbatchedPool{"unbatched_pool", "A pool of rank 3 gets a batch axis."};
constexpr Rewrite kAverageByWeights{
    "average_by_weights",
    "An average with its own range or divisor is a depthwise convolution with equal weights. Edge windows "
    "with other divisors are pooled on their own and concatenated."};

/// The windows of a pool along one axis.
struct PoolAxis {
  int64_t input = 0;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t count = 0;

  int64_t span(int64_t windows) const { return (windows - 1) * stride + size; }
  /// What `ceil_mode` adds to the padding at the far edge.
  int64_t overhang() const { return std::max<int64_t>(span(count) - input - 2 * padding, 0); }

  int64_t divisor(int64_t window, bool counts_padding) const {
    const int64_t start = window * stride - padding;
    const int64_t end = std::min(start + size, input + padding);
    return counts_padding ? end - start : std::min(end, input) - std::max<int64_t>(start, 0);
  }
};

using PoolAxes = std::array<PoolAxis, 2>;

/// Reads the kernel, stride and padding that both pools start their arguments with.
std::optional<PoolAxes> axes_of(const Context& ctx) {
  const bool ceil_mode = ctx.flag("ceil_mode");
  const Shape& input = ctx.shape_of(ctx.input());
  const IntList size = ctx.ints("kernel_size");
  const IntList stride = ctx.ints("stride").empty() ? size : ctx.ints("stride");
  const IntList padding = ctx.ints("padding");
  const auto is_pair = [](const IntList& list) { return list.size() == 1 || list.size() == 2; };
  if ((input.size() != 3 && input.size() != 4) || !is_pair(size) || !is_pair(stride) || !is_pair(padding)) {
    return std::nullopt;
  }
  PoolAxes axes = {PoolAxis{input.end()[-2], size.front(), stride.front(), padding.front()},
                   PoolAxis{input.back(), size.back(), stride.back(), padding.back()}};
  for (PoolAxis& axis : axes) {
    if (axis.size < 1 || axis.stride < 1 || axis.padding < 0 || axis.padding > axis.size / 2)
      return std::nullopt;
    const int64_t room = axis.input + 2 * axis.padding - axis.size + (ceil_mode ? axis.stride - 1 : 0);
    if (room < 0) return std::nullopt;
    axis.count = room / axis.stride + 1;
    // No window may start in the far padding.
    if (ceil_mode && (axis.count - 1) * axis.stride >= axis.input + axis.padding) --axis.count;
  }
  return axes;
}

npu::Window window_of(const PoolAxes& axes) {
  return {{axes[0].size, axes[1].size}, {axes[0].stride, axes[1].stride}};
}

/// The operand as [N,C,H,W], padded so that every window lies inside.
TensorId padded_image(Context& ctx, TensorId x, const PoolAxes& axes, int8_t fill) {
  const auto& [rows, columns] = axes;
  if (ctx.shape_of(x).size() == 3) ctx.rewrite(kUnbatchedPool);
  if (rows.overhang() > 0 || columns.overhang() > 0) ctx.rewrite(kCeilMode);
  return ctx.pad(ctx.with_rank(x, 4), {0, 0, rows.padding, columns.padding},
                 {0, 0, rows.padding + rows.overhang(), columns.padding + columns.overhang()}, fill);
}

TensorId without_batch(Context& ctx, TensorId y) {
  const Shape shape = ctx.shape_of(y);
  return ctx.shape_of(ctx.input()).size() == 3 ? ctx.reshape(y, {shape[1], shape[2], shape[3]}) : y;
}

TensorId lower_max_pool(Context& ctx) {
  if (ctx.node.outputs.size() > 1 && ctx.is_used(ctx.node.outputs[1]))
    ctx.refuse(kPoolIndices, "they are read");
  const IntList dilation = ctx.ints("dilation");
  if (std::ranges::any_of(dilation, [](int64_t step) { return step != 1; })) {
    ctx.refuse(kPoolDilation, to_text(dilation), "1");
  }
  const std::optional<PoolAxes> axes = axes_of(ctx);
  if (!axes) return ctx.malformed("a window that does not fit the input");
  const TensorId x = padded_image(ctx, ctx.like_result(ctx.input()), *axes, -128);
  return without_batch(ctx, ctx.pool(Code::max_pool_2d, x, window_of(*axes)));
}

/// Each window's sum over `divisor`, with the node's parameters.
TensorId average(Context& ctx, TensorId x, const npu::Window& window, int64_t divisor) {
  const int64_t channels = ctx.shape_of(x)[1];
  const int64_t area = window.size[0] * window.size[1];
  const Quantization in = ctx.parameters_of(x);
  if (divisor == area &&
      (in == ctx.out || !ctx.takes_kernel(Code::depthwise_conv_2d, ctx.shape_of(x), window))) {
    return finish(ctx, ctx.pool(Code::average_pool_2d, x, window), in.scale / 2);
  }
  ctx.rewrite(kAverageByWeights);
  const std::optional<Layer> layer = ctx.check_kernel(Code::depthwise_conv_2d, ctx.shape_of(x), window)
                                         ? summing_layer(ctx, {channels, 1, window.size[0], window.size[1]},
                                                         1 / static_cast<double>(divisor))
                                         : std::nullopt;
  // The unit has failed if there is no layer, and a pool has the right shape.
  return layer ? convolve(ctx, Code::depthwise_conv_2d, x, *layer, window, ctx.out)
               : ctx.pool(Code::average_pool_2d, x, window);
}

struct DivisorRun {
  int64_t first = 0;
  int64_t count = 0;
  int64_t divisor = 0;
};

std::vector<DivisorRun> runs_of(const PoolAxis& axis, bool counts_padding) {
  // Only windows that touch an edge differ, so the others are skipped in one stride.
  const int64_t last_inner = (axis.input + axis.padding - axis.size) / axis.stride;
  std::vector<DivisorRun> runs;
  for (int64_t window = 0; window < axis.count;) {
    const int64_t divisor = axis.divisor(window, counts_padding);
    const bool is_inner = window * axis.stride >= axis.padding && window < last_inner;
    const int64_t count = is_inner ? last_inner - window : 1;
    if (runs.empty() || runs.back().divisor != divisor) runs.push_back({window, 0, divisor});
    runs.back().count += count;
    window += count;
  }
  return runs;
}

TensorId average_pool(Context& ctx, const PoolAxes& axes, bool counts_padding,
                      std::optional<int64_t> divisor) {
  const auto& [rows, columns] = axes;
  TensorId x = ctx.exact(ctx.input());
  const npu::Window window = window_of(axes);
  if (!ctx.at_most(npu::kPoolWindow, window.largest())) return ctx.stand_in();
  x = padded_image(ctx, x, axes, ctx.parameters_of(x).quantize(0));
  const std::vector<DivisorRun> row_runs = runs_of(rows, counts_padding);
  const std::vector<DivisorRun> column_runs = runs_of(columns, counts_padding);
  if (divisor || row_runs.size() * column_runs.size() == 1) {
    return without_batch(
        ctx, average(ctx, x, window, divisor.value_or(row_runs[0].divisor * column_runs[0].divisor)));
  }
  if (!ctx.at_most(kPoolDivisors, static_cast<double>(std::max(row_runs.size(), column_runs.size())))) {
    return ctx.stand_in();
  }

  const Shape image = ctx.shape_of(x);
  std::vector<TensorId> bands;
  for (const DivisorRun& row : row_runs) {
    std::vector<TensorId> tiles;
    for (const DivisorRun& column : column_runs) {
      const TensorId tile = ctx.slice(x, {0, 0, row.first * rows.stride, column.first * columns.stride},
                                      {image[0], image[1], rows.span(row.count), columns.span(column.count)});
      tiles.push_back(average(ctx, tile, window, row.divisor * column.divisor));
    }
    bands.push_back(ctx.concatenate(tiles, 3));
  }
  return without_batch(ctx, ctx.concatenate(bands, 2));
}

TensorId lower_average_pool(Context& ctx) {
  const std::optional<PoolAxes> axes = axes_of(ctx);
  if (!axes) return ctx.malformed("a window that does not fit the input");
  const std::optional<int64_t> divisor =
      ctx.is_none("divisor_override") ? std::nullopt : std::optional(ctx.integer("divisor_override"));
  if (divisor && *divisor < 1) return ctx.malformed(fmt::format("the divisor {}", *divisor));
  return average_pool(ctx, *axes, ctx.flag("count_include_pad"), divisor);
}

TensorId lower_adaptive_pool(Context& ctx) {
  const Shape& input = ctx.shape_of(ctx.input());
  if ((input.size() != 3 && input.size() != 4) || ctx.shape.size() != input.size()) {
    return ctx.malformed(fmt::format("an input of shape {}", to_text(input)));
  }
  PoolAxes axes;
  for (const int i : {0, 1}) {
    const int64_t from = input.end()[i - 2];
    const int64_t to = ctx.shape.end()[i - 2];
    if (from % to != 0) {
      ctx.refuse(kAdaptiveRatio, fmt::format("{} to {}", from, to));
      return ctx.stand_in();
    }
    axes[i] = {.input = from, .size = from / to, .stride = from / to, .count = to};
  }
  return average_pool(ctx, axes, true, std::nullopt);
}

}  // namespace

Family pooling_family() {
  // clang-format off
  return {"Pooling", {
      {kMaxPool, lower_max_pool, "MAX_POOL_2D", Scheme::selection, "max_pool1d max_pool2d",
       {&npu::kPoolWindow, &kPoolIndices, &kPoolDilation}, {&kCeilMode, &kUnbatchedPool}, {.selects = true}},
      {kAveragePool, lower_average_pool, "AVERAGE_POOL_2D", Scheme::average, "avg_pool1d avg_pool2d",
       {&npu::kPoolWindow, &kPoolDivisors}, {&kCeilMode, &kUnbatchedPool, &kAverageByWeights}},
      {"_adaptive_avg_pool2d(Tensor self, int[] output_size)", lower_adaptive_pool, "AVERAGE_POOL_2D",
       Scheme::average, "_adaptive_avg_pool2d adaptive_avg_pool1d adaptive_avg_pool2d",
       {&npu::kPoolWindow, &kAdaptiveRatio}, {&kUnbatchedPool, &kAverageByWeights}}}};
  // clang-format on
}

}  // namespace neutrond::ops
