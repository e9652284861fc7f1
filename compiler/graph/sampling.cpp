#include "compiler/graph/sampling.h"

#include <algorithm>
#include <cmath>

namespace neutrond {

double given_factor(const Call& call, size_t spatial_axis) {
  const auto* factors = std::get_if<DoubleList>(&call.argument("scale_factors"));
  const double factor = factors && spatial_axis < factors->size() ? (*factors)[spatial_axis] : 0;
  return std::isnormal(factor) && factor > 0 ? factor : 0;
}

Positions nearest_sources(int64_t from, int64_t to, double given, bool from_centres) {
  const float step =
      given > 0 ? static_cast<float>(1 / given) : static_cast<float>(from) / static_cast<float>(to);
  Positions sources(to);
  for (int64_t i = from_centres ? 0 : 1; i < to; ++i) {
    const double position = std::floor((static_cast<float>(i) + (from_centres ? 0.5F : 0)) * step);
    sources[i] = static_cast<int64_t>(std::min(position, static_cast<double>(from - 1)));
  }
  return sources;
}

Positions nearest_sources(const Graph& graph, const Call& call, int axis) {
  const TensorType& image = graph.type(call.input());
  const Shape& resized = graph.type(call.node.outputs[0]).shape;
  const int64_t from = image.shape[axis];
  const int64_t to = resized[axis];
  // The kernel for small or channels-last images ignores the factor at two sizes.
  const bool knows_sizes = resized[2] + resized[3] <= 128 || (!image.is_contiguous() && image.shape[1] > 3);
  return nearest_sources(from, to,
                         knows_sizes && (to == from || to == 2 * from) ? 0 : given_factor(call, axis - 2));
}

std::optional<Windows> adaptive_windows(int64_t from, int64_t to) {
  if (from > kMostPositions || to > kMostPositions) return std::nullopt;
  Windows windows;
  for (int64_t i = 0; i < to; ++i) {
    windows.length = std::max(windows.length, adaptive_end(i, from, to) - adaptive_start(i, from, to));
  }
  for (int64_t i = 0; i < to; ++i) {
    for (int64_t k = 0; k < windows.length; ++k) {
      windows.positions.push_back(std::min(adaptive_start(i, from, to) + k, adaptive_end(i, from, to) - 1));
    }
  }
  return windows;
}

}  // namespace neutrond
