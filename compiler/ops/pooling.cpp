#include <algorithm>

#include "compiler/ops/build.h"
#include "compiler/ops/filter.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

constexpr Rule kPoolWindow{.id = "pool.window",
                           .demand = "A pool's stride, and an average pool's kernel, have a largest size.",
                           .remedy = "Pool in two stages.",
                           .limit = &Target::max_window};
constexpr Rule kPoolIndices{.id = "pool.indices",
                            .demand = "Nothing may read a max pool's indices.",
                            .remedy = "Pool without `return_indices`."};
constexpr Rule kPoolDilation{
    .id = "pool.dilation", .demand = "A max pool must not be dilated.", .remedy = "Use dilation 1."};
constexpr Rule kPoolDivisors{
    .id = "pool.divisors",
    .demand = "An average pool's windows may have only so many runs of equal divisors along an axis.",
    .remedy = "Use `count_include_pad=True`, or less padding.",
    .limit = &Target::max_divisor_runs};
constexpr Rule kAdaptiveRatio{
    .id = "pool.adaptive",
    .demand = "An adaptive pool's input size must be a multiple of its output size.",
    .remedy = "Choose an input size that divides evenly, or use avg_pool2d."};

constexpr Rewrite kCeilMode{"ceil_mode", "A pool with `ceil_mode` gets more padding at the far edges."};
constexpr Rewrite kUnbatchedPool{"unbatched_pool", "A pool of rank 3 gets a batch axis."};
constexpr Rewrite kAverageByWeights{
    "average_by_weights",
    "An average with its own range or divisor is a depthwise convolution with equal weights. Edge windows "
    "with other divisors are pooled on their own and concatenated."};

/// The windows of a pool along one axis.
struct Track {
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

using Tracks = std::array<Track, 2>;

/// Reads the kernel, stride and padding that both pools start their arguments with.
std::optional<Tracks> tracks_of(const Site& site, bool ceil_mode) {
  const Shape& input = site.shape_of(site.argument(0));
  const IntList size = ints_at(site.node, 1);
  const IntList stride = ints_at(site.node, 2).empty() ? size : ints_at(site.node, 2);
  const IntList padding = ints_at(site.node, 3);
  const auto is_pair = [](const IntList& list) { return list.size() == 1 || list.size() == 2; };
  if ((input.size() != 3 && input.size() != 4) || !is_pair(size) || !is_pair(stride) || !is_pair(padding)) {
    return std::nullopt;
  }
  Tracks tracks = {Track{input.end()[-2], size.front(), stride.front(), padding.front()},
                   Track{input.back(), size.back(), stride.back(), padding.back()}};
  for (Track& track : tracks) {
    if (track.size < 1 || track.stride < 1 || track.padding < 0 || track.padding > track.size / 2)
      return std::nullopt;
    const int64_t room = track.input + 2 * track.padding - track.size + (ceil_mode ? track.stride - 1 : 0);
    if (room < 0) return std::nullopt;
    track.count = room / track.stride + 1;
    // No window may start in the far padding.
    if (ceil_mode && (track.count - 1) * track.stride >= track.input + track.padding) --track.count;
  }
  return tracks;
}

litert::Window window_of(const Tracks& tracks) {
  return {{tracks[0].size, tracks[1].size}, {tracks[0].stride, tracks[1].stride}};
}

/// The operand as [N,C,H,W], padded so that every window lies inside.
TensorId padded_image(Site& site, TensorId x, const Tracks& tracks, int8_t fill) {
  const auto& [rows, columns] = tracks;
  if (site.shape_of(x).size() == 3) site.rewrite(kUnbatchedPool);
  if (rows.overhang() > 0 || columns.overhang() > 0) site.rewrite(kCeilMode);
  return pad(site, with_rank(site, x, 4), {0, 0, rows.padding, columns.padding},
             {0, 0, rows.padding + rows.overhang(), columns.padding + columns.overhang()}, fill);
}

TensorId pool(Site& site, Code code, TensorId x, const litert::Window& window) {
  Shape shape = site.shape_of(x);
  for (const int i : {0, 1}) shape[2 + i] = (shape[2 + i] - window.size[i]) / window.stride[i] + 1;
  if (window.size == litert::Window{}.size && shape == site.shape_of(x)) return x;
  return site.add(litert::Pool{code, window}, {x}, shape, site.parameters_of(x));
}

TensorId without_batch(Site& site, TensorId y) {
  const Shape shape = site.shape_of(y);
  return site.shape_of(site.argument(0)).size() == 3 ? reshape(site, y, {shape[1], shape[2], shape[3]}) : y;
}

TensorId lower_max_pool(Site& site) {
  if (site.node.outputs.size() > 1 && site.is_used(site.node.outputs[1]))
    site.refuse(kPoolIndices, "they are read");
  const IntList dilation = ints_at(site.node, 4);
  if (std::ranges::any_of(dilation, [](int64_t step) { return step != 1; })) {
    site.refuse(kPoolDilation, to_text(dilation), "1");
  }
  const std::optional<Tracks> tracks = tracks_of(site, flag_at(site.node, 5));
  if (!tracks) return site.malformed("a window that does not fit the input");
  site.at_most(kPoolWindow, static_cast<double>(std::max((*tracks)[0].stride, (*tracks)[1].stride)));
  const TensorId x = padded_image(site, site.like_result(site.argument(0)), *tracks, -128);
  return without_batch(site, pool(site, Code::max_pool_2d, x, window_of(*tracks)));
}

/// Each window's sum over `divisor`, with the site's parameters.
TensorId average(Site& site, TensorId x, const litert::Window& window, int64_t divisor) {
  const int64_t channels = site.shape_of(x)[1];
  const int64_t area = window.size[0] * window.size[1];
  const Quantization in = site.parameters_of(x);
  if (divisor == area && (in == site.out || !takes_kernel(site.target, window.size, channels))) {
    return finish(site, pool(site, Code::average_pool_2d, x, window), in.scale / 2);
  }
  site.rewrite(kAverageByWeights);
  const std::optional<Layer> layer =
      check_kernel(site, Code::depthwise_conv_2d, site.shape_of(x), window.size)
          ? summing_layer(site, {channels, 1, window.size[0], window.size[1]},
                          1 / static_cast<double>(divisor))
          : std::nullopt;
  // The unit has failed if there is no layer, and a pool has the right shape.
  return layer ? convolve(site, Code::depthwise_conv_2d, x, *layer, window, site.out)
               : pool(site, Code::average_pool_2d, x, window);
}

struct DivisorRun {
  int64_t first = 0;
  int64_t count = 0;
  int64_t divisor = 0;
};

std::vector<DivisorRun> runs_of(const Track& track, bool counts_padding) {
  // Only windows that touch an edge differ, so the others are skipped in one stride.
  const int64_t last_inner = (track.input + track.padding - track.size) / track.stride;
  std::vector<DivisorRun> runs;
  for (int64_t window = 0; window < track.count;) {
    const int64_t divisor = track.divisor(window, counts_padding);
    const bool is_inner = window * track.stride >= track.padding && window < last_inner;
    const int64_t count = is_inner ? last_inner - window : 1;
    if (runs.empty() || runs.back().divisor != divisor) runs.push_back({window, 0, divisor});
    runs.back().count += count;
    window += count;
  }
  return runs;
}

TensorId average_pool(Site& site, const Tracks& tracks, bool counts_padding, std::optional<int64_t> divisor) {
  const auto& [rows, columns] = tracks;
  TensorId x = site.exact(site.argument(0));
  if (!site.at_most(kPoolWindow,
                    static_cast<double>(std::max({rows.size, rows.stride, columns.size, columns.stride})))) {
    return site.stand_in();
  }
  x = padded_image(site, x, tracks, site.parameters_of(x).quantize(0));
  const litert::Window window = window_of(tracks);
  const std::vector<DivisorRun> row_runs = runs_of(rows, counts_padding);
  const std::vector<DivisorRun> column_runs = runs_of(columns, counts_padding);
  if (divisor || row_runs.size() * column_runs.size() == 1) {
    return without_batch(
        site, average(site, x, window, divisor.value_or(row_runs[0].divisor * column_runs[0].divisor)));
  }
  if (!site.at_most(kPoolDivisors, static_cast<double>(std::max(row_runs.size(), column_runs.size())))) {
    return site.stand_in();
  }

  const Shape image = site.shape_of(x);
  std::vector<TensorId> bands;
  for (const DivisorRun& row : row_runs) {
    std::vector<TensorId> tiles;
    for (const DivisorRun& column : column_runs) {
      const TensorId tile = slice(site, x, {0, 0, row.first * rows.stride, column.first * columns.stride},
                                  {image[0], image[1], rows.span(row.count), columns.span(column.count)});
      tiles.push_back(average(site, tile, window, row.divisor * column.divisor));
    }
    bands.push_back(concatenate(site, tiles, 3));
  }
  return without_batch(site, concatenate(site, bands, 2));
}

TensorId lower_average_pool(Site& site) {
  const std::optional<Tracks> tracks = tracks_of(site, flag_at(site.node, 4));
  if (!tracks) return site.malformed("a window that does not fit the input");
  const std::optional<int64_t> divisor =
      is_none_at(site.node, 6) ? std::nullopt : std::optional(int_at(site.node, 6));
  if (divisor && *divisor < 1) return site.malformed(fmt::format("the divisor {}", *divisor));
  return average_pool(site, *tracks, flag_at(site.node, 5), divisor);
}

TensorId lower_adaptive_pool(Site& site) {
  const Shape& input = site.shape_of(site.argument(0));
  if ((input.size() != 3 && input.size() != 4) || site.shape.size() != input.size()) {
    return site.malformed(fmt::format("an input of shape {}", to_text(input)));
  }
  Tracks tracks;
  for (const int i : {0, 1}) {
    const int64_t from = input.end()[i - 2];
    const int64_t to = site.shape.end()[i - 2];
    if (from % to != 0) {
      site.refuse(kAdaptiveRatio, fmt::format("{} to {}", from, to));
      return site.stand_in();
    }
    tracks[i] = {.input = from, .size = from / to, .stride = from / to, .count = to};
  }
  return average_pool(site, tracks, true, std::nullopt);
}

}  // namespace

Family pooling_family() {
  return {"Pooling",
          {{"aten::max_pool2d_with_indices", "TIIIIb", lower_max_pool, "MAX_POOL_2D", true},
           {"aten::max_pool2d", "TIIIIb", lower_max_pool, "MAX_POOL_2D", true},
           {"aten::avg_pool2d", "TIIIbbj", lower_average_pool, "AVERAGE_POOL_2D"},
           {"aten::_adaptive_avg_pool2d", "TI", lower_adaptive_pool, "AVERAGE_POOL_2D"}},
          {&kPoolWindow, &kPoolIndices, &kPoolDilation, &kPoolDivisors, &kAdaptiveRatio},
          {&kCeilMode, &kUnbatchedPool, &kAverageByWeights}};
}

}  // namespace neutrond::ops
