#include "compiler/ops/resample.h"

#include <algorithm>
#include <span>

#include "compiler/ops/build.h"
#include "compiler/ops/filter.h"

namespace neutrond::ops {
namespace {

using Mixtures = std::span<const Mixture>;

/// Results that one operator computes: `rows`, `repeats` times over, each time `stride` positions further on.
struct Block {
  Mixtures rows;
  int64_t repeats = 1;
  int64_t stride = 1;

  int64_t first() const { return std::ranges::min(rows, {}, &Mixture::first).first; }
  int64_t width() const {
    int64_t end = 0;
    for (const Mixture& row : rows) end = std::max(end, row.first + std::ssize(row.weights));
    return end - first();
  }
};

/// The mixtures as a pattern that repeats, and the few at each end that differ. Nothing, if there is none.
std::vector<Block> periodic_blocks(Mixtures all) {
  constexpr size_t kLongestPeriod = 256;
  const size_t middle = all.size() / 2;
  for (size_t period = 1; period <= std::min(kLongestPeriod, all.size() / 4); ++period) {
    const int64_t stride = all[middle + period].first - all[middle].first;
    const auto recurs = [&](size_t i) {
      return all[i + period].first == all[i].first + stride &&
             std::ranges::equal(all[i].weights, all[i + period].weights,
                                [](double a, double b) { return std::abs(a - b) < 1e-7; });
    };
    size_t begin = middle;
    size_t end = middle;
    while (begin > 0 && recurs(begin - 1)) --begin;
    while (end + period < all.size() && recurs(end)) ++end;
    const size_t repeats = (end - begin) / period + 1;
    if (stride < 1 || repeats < 3 || all.size() - repeats * period > 3 * period) continue;
    return {{all.first(begin)},
            {all.subspan(begin, period), static_cast<int64_t>(repeats), stride},
            {all.subspan(begin + repeats * period)}};
  }
  return {};
}

/// A matrix is mostly zeros, which cost flash and cycles as other weights do, so a large one is cut up.
std::vector<Block> blocks_of(const Context& ctx, Mixtures all) {
  constexpr int64_t kWidth = 128;
  const int64_t width = Block{all}.width();
  if (width <= kWidth && std::ssize(all) <= 8 * kWidth) return {{all}};
  std::vector<Block> blocks = periodic_blocks(all);
  if (!blocks.empty() &&
      ctx.takes_kernel(Code::conv_2d, {1, 1, 1, width}, {{1, blocks[1].width()}, {1, blocks[1].stride}})) {
    std::erase_if(blocks, [](const Block& block) { return block.rows.empty(); });
    return blocks;
  }
  blocks.clear();
  const size_t count = std::min({(width + kWidth - 1) / kWidth, ctx.target.max_index_runs, std::ssize(all)});
  for (size_t i = 0; i < count; ++i) {
    const size_t begin = i * all.size() / count;
    blocks.push_back({all.subspan(begin, (i + 1) * all.size() / count - begin)});
  }
  return blocks;
}

/// Whole numbers in nearly the proportions of a mixture's weights.
struct Proportions {
  std::vector<double> parts;
  double total = 0;
  double error = INFINITY;  // As a share of the operand's range.
};

Proportions proportions_of(const std::vector<double>& weights, int most) {
  const double largest = std::ranges::max(weights);
  Proportions best;
  for (int top = most; 2 * top > most && best.error > 0; --top) {
    Proportions tried{.error = 0};
    for (const double weight : weights)
      tried.total += tried.parts.emplace_back(std::round(weight / largest * top));
    // The deviations add up to nothing, so those on one side bound the error.
    for (size_t i = 0; i < weights.size(); ++i)
      tried.error += std::max(tried.parts[i] / tried.total - weights[i] - 1e-9, 0.0);
    if (tried.error < best.error) best = std::move(tried);
  }
  return best;
}

/// Weights of [rows, copies, 1, width], and their error. Each copy of the operand adds to their resolution.
std::pair<Layer, double> layer_for(const Block& block, int copies) {
  const int64_t first = block.first();
  const int64_t width = block.width();
  std::vector<int8_t> weights(block.rows.size() * copies * width);
  std::vector<float> scales;
  double error = 0;
  for (const Mixture& row : block.rows) {
    const Proportions whole = proportions_of(row.weights, 127 * copies);
    for (int copy = 0; copy < copies; ++copy) {
      int8_t* target = &weights[(scales.size() * copies + copy) * width + row.first - first];
      for (const double part : whole.parts) *target++ = static_cast<int8_t>((part + copy) / copies);
    }
    scales.push_back(static_cast<float>(1 / whole.total));
    error = std::max(error, whole.error);
  }
  if (std::ranges::min(scales) == std::ranges::max(scales)) scales.resize(1);
  return {{Array::of(DType::i8, {std::ssize(block.rows), copies, 1, width}, weights), scales,
           std::vector<double>(block.rows.size())},
          error};
}

/// Along the last axis.
TensorId multiply_block(Context& ctx, TensorId x, const Block& block, Quantization out, double tolerance) {
  constexpr int kMostCopies = 4;
  const double range = 255.0 * ctx.parameters_of(x).scale;
  int copies = 1;
  auto [layer, error] = layer_for(block, copies);
  while (error * range > tolerance && copies < kMostCopies)
    std::tie(layer, error) = layer_for(block, copies *= 2);
  ctx.afford(kResolution, error * range, tolerance);

  Shape shape = ctx.shape_of(x);
  const int last = static_cast<int>(shape.size()) - 1;
  const int64_t length = (block.repeats - 1) * block.stride + block.width();
  x = ctx.slice(x, last, block.first(), length);
  if (block.repeats == 1) {
    layer.weights = layer.weights.reshape({std::ssize(block.rows), copies * length});
    return dense(ctx, ctx.concatenate(std::vector(copies, x), last), last, layer, out);
  }
  // A period's results are the channels, which lie innermost, so they come out in their order.
  x = ctx.reshape(x, {1, 1, element_count(shape) / shape[last], length});
  x = convolve(ctx, Code::conv_2d, ctx.concatenate(std::vector(copies, x), 1), layer,
               {.stride = {1, block.stride}}, out);
  shape[last] = block.repeats * std::ssize(block.rows);
  return ctx.reshape(ctx.permute(x, {0, 2, 3, 1}), shape);
}

TensorId multiply(Context& ctx, TensorId x, const Resampling& along, Quantization out, double tolerance) {
  ctx.rewrite(kResample);
  Shape shape = ctx.shape_of(x);
  shape[along.axis] = std::ssize(along.mixtures);
  const std::vector<Block> blocks = blocks_of(ctx, along.mixtures);
  int64_t weights = 0;
  for (const Block& block : blocks) weights += std::ssize(block.rows) * block.width();
  if (!ctx.at_most(kMatrixSize, weights)) return ctx.stand_in(shape, out);

  Axes swap = identity_order(shape.size());
  std::swap(swap[along.axis], swap.back());
  x = ctx.permute(x, swap);
  std::vector<TensorId> parts;
  parts.reserve(blocks.size());
  for (const Block& block : blocks) parts.push_back(multiply_block(ctx, x, block, out, tolerance));
  return ctx.permute(ctx.concatenate(parts, static_cast<int>(shape.size()) - 1), swap);
}

/// Gathers positions that are one pattern in each of several equal groups, by splitting the axis.
std::optional<TensorId> gather_by_groups(Context& ctx, TensorId x, int axis, const Positions& positions) {
  Shape shape = ctx.shape_of(x);
  for (size_t period = 1; 2 * period <= positions.size() && shape.size() < info_of(Code::slice).max_rank;
       ++period) {
    const int64_t step = positions[period] - positions[0];
    if (positions.size() % period != 0 ||
        !std::equal(positions.begin() + period, positions.end(), positions.begin(),
                    [&](int64_t later, int64_t earlier) { return later == earlier + step; })) {
      continue;
    }
    Positions pattern(positions.begin(), positions.begin() + period);
    const auto [start, last] = std::ranges::minmax(pattern);
    if (last - start >= step) break;
    for (int64_t& position : pattern) position -= start;
    shape[axis] = std::ssize(positions);
    x = in_groups(ctx, x, axis, start, shape[axis] / std::ssize(pattern), step);
    return ctx.reshape(gather(ctx, x, axis + 1, pattern), shape);
  }
  return std::nullopt;
}

bool only_picks(const Resampling& along) {
  return std::ranges::all_of(along.mixtures,
                             [](const Mixture& mixture) { return mixture.weights.size() == 1; });
}

}  // namespace

bool check_listable(Context& ctx, int64_t size) {
  if (size > kMostPositions)
    ctx.refuse(kMatrixSize, fmt::format("an axis of {}", size), std::to_string(kMostPositions));
  return size <= kMostPositions;
}

TensorId in_groups(Context& ctx, TensorId x, int axis, int64_t start, int64_t count, int64_t step) {
  Shape shape = ctx.shape_of(x);
  Shape before(shape.size());
  Shape after(shape.size());
  before[axis] = -start;
  after[axis] = start + count * step - shape[axis];
  shape[axis] = count;
  shape.insert(shape.begin() + axis + 1, step);
  return ctx.reshape(ctx.pad(x, before, after, 0, Code::pad), shape);
}

TensorId gather(Context& ctx, TensorId x, int axis, const Positions& positions) {
  std::vector<std::pair<int64_t, int64_t>> runs;  // The start and the length of each.
  for (const int64_t position : positions) {
    if (runs.empty() || runs.back().first + runs.back().second != position) runs.emplace_back(position, 0);
    ++runs.back().second;
  }
  Shape shape = ctx.shape_of(x);
  if (runs[0].second == shape[axis] && runs.size() == 1) return x;
  ctx.rewrite(kGather);
  shape[axis] = std::ssize(positions);
  if (std::ranges::count(runs, runs[0]) == std::ssize(runs))
    return ctx.expand(ctx.slice(x, axis, runs[0].first, runs[0].second), shape);

  constexpr size_t kFewRuns = 4;
  if (const auto grouped = runs.size() > kFewRuns ? gather_by_groups(ctx, x, axis, positions) : std::nullopt)
    return *grouped;
  if (std::ssize(runs) > ctx.target.max_index_runs) {
    if (!check_listable(ctx, shape[axis])) return ctx.stand_in(shape, ctx.parameters_of(x));
    Resampling along{axis};
    for (const int64_t position : positions) along.mixtures.push_back({position, {1}});
    return multiply(ctx, x, along, ctx.parameters_of(x), 0);
  }
  std::vector<TensorId> parts;
  for (size_t i = 0; i < runs.size(); ++i) {
    const bool repeats = i > 0 && runs[i] == runs[i - 1];
    parts.push_back(repeats ? parts.back() : ctx.slice(x, axis, runs[i].first, runs[i].second));
  }
  return ctx.concatenate(parts, axis);
}

TensorId resample(Context& ctx, TensorId x, std::vector<Resampling> axes) {
  const Shape shape = ctx.shape_of(x);
  const Quantization in = ctx.parameters_of(x);
  // What shrinks most goes first, so that the rest has the least to do.
  std::ranges::stable_sort(
      axes, {}, [&](const Resampling& along) { return 1.0 * along.mixtures.size() / shape[along.axis]; });
  const double products = std::ranges::count(axes, false, only_picks);
  const double rounding = std::max(products - 1, 0.0) * in.scale / 2;
  ctx.afford(kResolution, rounding, ctx.slack);
  int done = 0;
  for (const Resampling& along : axes) {
    if (only_picks(along)) {
      Positions positions;
      for (const Mixture& mixture : along.mixtures) positions.push_back(mixture.first);
      x = gather(ctx, x, along.axis, positions);
    } else {
      x = multiply(ctx, x, along, ++done == products ? ctx.out : in,
                   std::max(ctx.slack - rounding, 0.0) / products);
    }
  }
  return requantize(ctx, x, ctx.out);
}

}  // namespace neutrond::ops
