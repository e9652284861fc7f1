#include <algorithm>

#include "compiler/ops/build.h"
#include "compiler/ops/filter.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/resample.h"

namespace neutrond::ops {
namespace {

constexpr Rule kPoolIndices{"pool.indices", "Nothing may read a max pool's indices.",
                            "Pool without `return_indices`."};
constexpr Rule kPoolDilation{
    "pool.dilation",
    "A padded max pool's dilation must not exceed its input's size, or a window could hold only padding.",
    "Use a smaller dilation, or no padding."};
constexpr Rule kPoolDivisors{
    "pool.divisors", "An average pool's windows may have only so many runs of equal divisors along an axis.",
    "Use `count_include_pad=True`, or less padding.", &Target::max_divisor_runs};

constexpr Rewrite kCeilMode{"ceil_mode", "A pool with `ceil_mode` gets more padding at the far edges."};
constexpr Rewrite kUnbatchedPool{"unbatched_pool", "A pool of rank 3 gets a batch axis."};
constexpr Rewrite kDilatedPool{
    "dilated_pool",
    "A dilated max pool is a plain one down the columns of a view whose rows are as long as the dilation."};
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
  int64_t dilation = 1;

  int64_t reach() const { return (size - 1) * dilation + 1; }
  int64_t span(int64_t windows) const { return (windows - 1) * stride + reach(); }
  /// What `ceil_mode` adds to the padding at the far edge.
  int64_t overhang() const { return std::max<int64_t>(span(count) - input - 2 * padding, 0); }

  int64_t divisor(int64_t window, bool counts_padding) const {
    const int64_t start = window * stride - padding;
    const int64_t end = std::min(start + size, input + padding);
    return counts_padding ? end - start : std::min(end, input) - std::max<int64_t>(start, 0);
  }
};

using PoolAxes = std::array<PoolAxis, 2>;

std::optional<PoolAxes> axes_of(const Context& ctx) {
  const bool ceil_mode = ctx.flag("ceil_mode");
  const Shape& input = ctx.shape_of(ctx.input());
  const IntList size = ctx.ints("kernel_size");
  const IntList stride = ctx.ints("stride").empty() ? size : ctx.ints("stride");
  const IntList padding = ctx.ints("padding");
  const IntList dilation = ctx.has("dilation") ? ctx.ints("dilation") : IntList{1};
  const auto is_pair = [](const IntList& list) { return list.size() == 1 || list.size() == 2; };
  if ((input.size() != 3 && input.size() != 4) || !is_pair(size) || !is_pair(stride) || !is_pair(padding) ||
      !is_pair(dilation)) {
    return std::nullopt;
  }
  PoolAxes axes = {
      PoolAxis{input.end()[-2], size.front(), stride.front(), padding.front(), 0, dilation.front()},
      PoolAxis{input.back(), size.back(), stride.back(), padding.back(), 0, dilation.back()}};
  for (PoolAxis& axis : axes) {
    if (axis.size < 1 || axis.stride < 1 || axis.dilation < 1 || axis.padding < 0 ||
        axis.padding > axis.reach() / 2)
      return std::nullopt;
    const int64_t room = axis.input + 2 * axis.padding - axis.reach() + (ceil_mode ? axis.stride - 1 : 0);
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

/// The maxima of all dilated windows along axis 2 or 3, with stride 1. There may be some too many.
TensorId dilated_maxima(Context& ctx, TensorId x, int axis, const PoolAxis& along) {
  ctx.rewrite(kDilatedPool);
  Shape shape = ctx.shape_of(x);
  Shape after(4);
  after[axis] = round_up(shape[axis], along.dilation) - shape[axis];
  x = ctx.pad(x, Shape(4), after, -128);
  const int64_t rows = (shape[axis] + after[axis]) / along.dilation;
  // In channels-last order, none of these views moves a byte.
  const Axes swap = axis == 2 ? Axes{0, 1, 2, 3} : Axes{0, 2, 1, 3};
  const Shape view = axis == 2 ? Shape{shape[0], shape[1], rows, along.dilation * shape[3]}
                               : Shape{shape[0] * shape[2], shape[1], rows, along.dilation};
  x = ctx.pool(Code::max_pool_2d, ctx.reshape(ctx.permute(x, swap), view), {{along.size, 1}});
  shape[axis] = (rows - along.size + 1) * along.dilation;
  return ctx.permute(ctx.reshape(x, permuted(shape, swap)), swap);
}

void check_indices(Context& ctx) {
  if (ctx.node.outputs.size() > 1 && ctx.is_used(ctx.node.outputs[1]))
    ctx.refuse(kPoolIndices, "they are read");
}

TensorId lower_max_pool(Context& ctx) {
  check_indices(ctx);
  const std::optional<PoolAxes> axes = axes_of(ctx);
  if (!axes) return ctx.malformed("a window that does not fit the input");
  TensorId x = padded_image(ctx, ctx.like_result(ctx.input()), *axes, -128);
  if (!ctx.check_size(ctx.shape_of(x))) return ctx.stand_in();
  npu::Window window = window_of(*axes);
  for (const int i : {0, 1}) {
    const PoolAxis& along = (*axes)[i];
    if (along.reach() == along.size) continue;
    if (along.padding > 0 && along.dilation > along.input)
      ctx.refuse(kPoolDilation, std::to_string(along.dilation), std::to_string(along.input));
    x = dilated_maxima(ctx, x, 2 + i, along);
    window.size[i] = 1;
  }
  x = ctx.pool(Code::max_pool_2d, x, window);
  return without_batch(ctx, ctx.slice(ctx.slice(x, 2, 0, (*axes)[0].count), 3, 0, (*axes)[1].count));
}

/// Whether the operand and the result are [C,H,W] or [N,C,H,W], and differ only in height and width.
bool check_adaptive(Context& ctx) {
  const Shape& input = ctx.shape_of(ctx.input());
  const bool fits = (input.size() == 3 || input.size() == 4) && ctx.shape.size() == input.size() &&
                    std::equal(input.begin(), input.end() - 2, ctx.shape.begin());
  if (!fits) ctx.refuse(kWellFormed, fmt::format("an input of shape {}", to_text(input)));
  return fits;
}

bool check_listable_image(Context& ctx) {
  const Shape& input = ctx.shape_of(ctx.input());
  return check_listable(ctx,
                        std::max({input.back(), input.end()[-2], ctx.shape.back(), ctx.shape.end()[-2]}));
}

/// Lays the windows side by side, and pools those.
TensorId lower_adaptive_max_pool(Context& ctx) {
  check_indices(ctx);
  if (!check_adaptive(ctx) || !check_listable_image(ctx)) return ctx.stand_in();
  if (ctx.shape.size() == 3) ctx.rewrite(kUnbatchedPool);
  TensorId x = ctx.with_rank(ctx.like_result(ctx.input()), 4);
  npu::Window window;
  for (const int i : {0, 1}) {
    const int64_t count = ctx.shape.end()[i - 2];
    const Windows windows = *adaptive_windows(ctx.shape_of(x)[2 + i], count);
    x = gather(ctx, x, 2 + i, windows.positions);
    window.size[i] = windows.length;
    window.stride[i] = count == 1 ? 1 : windows.length;
  }
  return without_batch(ctx, ctx.pool(Code::max_pool_2d, x, window));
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

Resampling adaptive_means(int axis, int64_t from, int64_t to) {
  Resampling along{axis};
  for (int64_t i = 0; i < to; ++i) {
    const int64_t length = adaptive_end(i, from, to) - adaptive_start(i, from, to);
    along.mixtures.push_back({adaptive_start(i, from, to), std::vector(length, 1.0 / length)});
  }
  return along;
}

TensorId uneven_average_pool(Context& ctx) {
  const TensorId x = ctx.exact(ctx.input());
  if (!check_listable_image(ctx)) return ctx.stand_in();
  Shape shape = ctx.shape_of(x);
  const int axis = static_cast<int>(shape.size()) - 2;
  const int64_t width = shape.back();
  const Resampling rows = adaptive_means(axis, shape[axis], ctx.shape[axis]);
  const Resampling columns = adaptive_means(axis + 1, width, ctx.shape.back());
  // Means span less than their terms, so the result's steps can be too fine for a rounding between the axes.
  // One product over whole planes needs none, but more weights.
  const double weights = 1.0 * columns.mixtures.size() * width * (shape[axis] + 2 * ctx.shape[axis]);
  if (ctx.parameters_of(x).scale / 2 <= ctx.slack || weights > ctx.target.max_matrix_weights)
    return resample(ctx, x, {rows, columns});
  Resampling planes{axis};
  for (const Mixture& row : rows.mixtures) {
    for (const Mixture& column : columns.mixtures) {
      Mixture box{row.first * width + column.first,
                  std::vector<double>((row.weights.size() - 1) * width + column.weights.size())};
      for (size_t i = 0; i < row.weights.size(); ++i)
        std::fill_n(&box.weights[i * width], column.weights.size(), row.weights[0] * column.weights[0]);
      planes.mixtures.push_back(std::move(box));
    }
  }
  shape.pop_back();
  shape.back() *= width;
  return ctx.reshape(resample(ctx, ctx.reshape(x, shape), {planes}), ctx.shape);
}

TensorId lower_adaptive_pool(Context& ctx) {
  if (!check_adaptive(ctx)) return ctx.stand_in();
  PoolAxes axes;
  for (const int i : {0, 1}) {
    const int64_t from = ctx.shape_of(ctx.input()).end()[i - 2];
    const int64_t to = ctx.shape.end()[i - 2];
    if (from % to != 0 || from / to > ctx.target.max_window) return uneven_average_pool(ctx);
    axes[i] = {.input = from, .size = from / to, .stride = from / to, .count = to};
  }
  return average_pool(ctx, axes, true, std::nullopt);
}

}  // namespace

Family pooling_family() {
  // clang-format off
  return {"Pooling", {
      {kMaxPool, lower_max_pool, "MAX_POOL_2D", Scheme::selection, "max_pool1d max_pool2d",
       {&npu::kPoolWindow, &kPoolIndices, &kPoolDilation}, {&kCeilMode, &kUnbatchedPool, &kDilatedPool},
       {.selects = true}},
      {"adaptive_max_pool2d(Tensor self, int[] output_size)", lower_adaptive_max_pool, "MAX_POOL_2D",
       Scheme::none, "", {&npu::kPoolWindow, &kPoolIndices, &kMatrixSize},
       {&kUnbatchedPool, &kGather, &kResample}, {.selects = true}},
      {kAveragePool, lower_average_pool, "AVERAGE_POOL_2D", Scheme::average, "avg_pool1d avg_pool2d",
       {&npu::kPoolWindow, &kPoolDivisors}, {&kCeilMode, &kUnbatchedPool, &kAverageByWeights}},
      {"_adaptive_avg_pool2d(Tensor self, int[] output_size)", lower_adaptive_pool,
       "AVERAGE_POOL_2D or CONV_2D", Scheme::average,
       "_adaptive_avg_pool2d adaptive_avg_pool1d adaptive_avg_pool2d", {&kMatrixSize},
       {&kUnbatchedPool, &kAverageByWeights, &kGather, &kResample}}}};
  // clang-format on
}

}  // namespace neutrond::ops
