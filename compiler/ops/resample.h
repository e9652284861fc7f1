#pragma once

#include <vector>

#include "compiler/graph/sampling.h"
#include "compiler/ops/context.h"

// Results whose every position along an axis is a fixed choice, or a fixed mixture, of the operand's.
namespace neutrond::ops {

inline constexpr Rule kMatrixSize{
    "resample.size",
    "Resizing, pooling or indexing in an irregular pattern takes a matrix of only so many weights, and an "
    "axis of at most 131072 positions.",
    "Choose sizes in a simple ratio, such as 2 to 3, or work on shorter pieces.",
    &Target::max_matrix_weights};
inline constexpr Rewrite kGather{
    "gather", "Constant indices, as in replicate padding and nearest resizing, are concatenated slices."};
inline constexpr Rewrite kResample{
    "resample",
    "An irregular resize, average or list of indices is a product with a constant matrix along each axis. A "
    "long one that repeats is a strided convolution."};

/// A weighted mean of neighbouring positions. The weights add up to 1.
struct Mixture {
  int64_t first = 0;
  std::vector<double> weights;
};

struct Resampling {
  int axis = 0;
  std::vector<Mixture> mixtures;  // One for each position of the result.
};

/// Refuses an axis that is too long to list its positions.
bool check_listable(Context& ctx, int64_t size);

/// Takes the given positions along an axis, without error.
TensorId gather(Context& ctx, TensorId x, int axis, const Positions& positions);
/// Slices `count` groups of `step` positions from `start` on, as two axes. The last may end in padding.
TensorId in_groups(Context& ctx, TensorId x, int axis, int64_t start, int64_t count, int64_t step);

/// Gives a result with the node's parameters, within its slack.
TensorId resample(Context& ctx, TensorId x, std::vector<Resampling> axes);

}  // namespace neutrond::ops
