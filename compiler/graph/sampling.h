#pragma once

#include <vector>

#include "compiler/graph/arguments.h"

// Which positions along an axis PyTorch's resizes and adaptive pools read.
namespace neutrond {

/// The longest axis whose positions are listed, so that a small file cannot cost much.
inline constexpr int64_t kMostPositions = int64_t{1} << 17;

using Positions = std::vector<int64_t>;

/// The scale factor that a resize was given for one of its spatial axes, or 0. PyTorch samples by it, and not
/// by the one that the sizes show.
double given_factor(const Call& call, size_t spatial_axis);

/// The source of each position in the modes "nearest" and, with `from_centres`, "nearest-exact".
Positions nearest_sources(int64_t from, int64_t to, double given, bool from_centres = false);
/// The same for axis 2 or 3 of a call of `upsample_nearest2d` on an image, which has more than one kernel.
Positions nearest_sources(const Graph& graph, const Call& call, int axis);

inline int64_t adaptive_start(int64_t i, int64_t from, int64_t to) { return i * from / to; }
inline int64_t adaptive_end(int64_t i, int64_t from, int64_t to) { return ((i + 1) * from + to - 1) / to; }

/// The windows along one axis, one after the other. A short one repeats its last position.
struct Windows {
  Positions positions;
  int64_t length = 0;
};

/// Nothing, if the axis is too long to list.
std::optional<Windows> adaptive_windows(int64_t from, int64_t to);

}  // namespace neutrond
