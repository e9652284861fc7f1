#include <algorithm>
#include <utility>

#include "compiler/ops/build.h"
#include "compiler/ops/filter.h"
#include "compiler/ops/registry.h"

// Reductions always keep their axes, and a reshape drops them. That avoids a converter defect in MEAN
// without `keep_dims` (NXP's ticket AIR-14726).
namespace neutrond::ops {
namespace {

constexpr Rewrite kSumByWeights{
    "sum_by_weights",
    "A sum or mean with its own range is a depthwise convolution or FULLY_CONNECTED with equal weights."};

struct Reduction {
  Axes axes;   // Sorted, and without those of size 1.
  Shape kept;  // The result's shape if it keeps its axes.
  int64_t terms = 1;
};

/// No axes means all of them.
std::optional<Reduction> reduction_of(const Context& ctx) {
  const Shape& input = ctx.shape_of(ctx.input());
  const bool has_axes = ctx.has("dim");
  const IntList listed = has_axes ? ctx.ints("dim") : IntList{};
  std::vector<bool> is_reduced(input.size(), listed.empty());
  for (const int64_t number : listed) {
    const std::optional<int> axis = axis_in(number, std::ssize(input));
    if (!axis) return std::nullopt;
    is_reduced[*axis] = true;
  }
  Reduction reduction{.kept = input};
  Shape dropped;
  for (int axis = 0; axis < std::ssize(input); ++axis) {
    if (!is_reduced[axis]) {
      dropped.push_back(input[axis]);
    } else if (input[axis] > 1) {
      reduction.axes.push_back(axis);
      reduction.terms *= std::exchange(reduction.kept[axis], 1);
    }
  }
  const bool keeps_axes = has_axes && ctx.flag("keepdim");
  return ctx.shape == (keeps_axes ? reduction.kept : dropped) ? std::optional(reduction) : std::nullopt;
}

TensorId reduce(Context& ctx, Code code, TensorId x, const Reduction& reduction) {
  if (!reduction.axes.empty()) x = ctx.add({code, reduction.axes}, {x}, ctx.out);
  return ctx.reshape(x, ctx.shape);
}

TensorId sum_by_weights(Context& ctx, TensorId x, const Reduction& reduction, double factor) {
  ctx.rewrite(kSumByWeights);
  const Shape input = ctx.shape_of(x);
  if ((input.size() == 3 || input.size() == 4) && reduction.axes[0] >= 2) {
    Shape image = input;
    Shape kept = reduction.kept;
    image.resize(4, 1);
    kept.resize(4, 1);
    if (const std::array size = {image[2] / kept[2], image[3] / kept[3]};
        ctx.takes_kernel(Code::depthwise_conv_2d, image, {size})) {
      const std::optional<Layer> layer = summing_layer(ctx, {image[1], 1, size[0], size[1]}, factor);
      if (layer) return convolve(ctx, Code::depthwise_conv_2d, ctx.reshape(x, image), *layer, {}, ctx.out);
    }
  }
  const std::optional<Layer> layer = summing_layer(ctx, {1, reduction.terms}, factor);
  if (!layer) return ctx.stand_in();
  Axes permutation = identity_order(input.size());
  std::ranges::stable_partition(permutation,
                                [&](int axis) { return !std::ranges::binary_search(reduction.axes, axis); });
  return dense(ctx, ctx.permute(x, permutation), input.size() - reduction.axes.size(), *layer, ctx.out);
}

TensorId lower_sum_or_mean(Context& ctx) {
  const std::optional<Reduction> reduction = reduction_of(ctx);
  if (!reduction) return ctx.malformed("axes that do not fit the shapes");
  if (reduction->axes.empty()) return ctx.reshape(ctx.like_result(ctx.input()), ctx.shape);

  const bool is_mean = ctx.node.op == "aten::mean";
  const TensorId x = ctx.exact(ctx.input());
  if (ctx.parameters_of(x) != ctx.out) {
    const double factor = is_mean ? 1 / static_cast<double>(reduction->terms) : 1;
    return ctx.reshape(sum_by_weights(ctx, x, *reduction, factor), ctx.shape);
  }
  // LiteRT doubles the sum before it scales it.
  if (const double peak = 512.0 * static_cast<double>(reduction->terms); peak >= 0x1p31) {
    ctx.refuse(kAccumulator, fmt::format("up to {:.3g}", peak), "2^31");
  }
  return reduce(ctx, is_mean ? Code::mean : Code::sum, x, *reduction);
}

TensorId lower_amax_or_amin(Context& ctx) {
  const std::optional<Reduction> reduction = reduction_of(ctx);
  if (!reduction) return ctx.malformed("axes that do not fit the shapes");
  const Code code = ctx.node.op == "aten::amax" ? Code::reduce_max : Code::reduce_min;
  return reduce(ctx, code, ctx.like_result(ctx.input()), *reduction);
}

}  // namespace

Family reduction_family() {
  // clang-format off
  return {"Reductions", {
      {"sum(Tensor self, int[]? dim, bool keepdim, any dtype)", lower_sum_or_mean, "SUM", Scheme::free, "",
       {}, {&kSumByWeights}},
      {"mean(Tensor self, int[]? dim, bool keepdim, any dtype)", lower_sum_or_mean, "MEAN", Scheme::average,
       "", {}, {&kSumByWeights}},
      {"mean(Tensor self, any dtype)", lower_sum_or_mean, "MEAN", Scheme::average, "", {}, {&kSumByWeights}},
      {"amax|amin(Tensor self, int[] dim, bool keepdim)", lower_amax_or_amin, "REDUCE_MAX or REDUCE_MIN",
       Scheme::selection, "", {}, {}, {.selects = true}}}};
  // clang-format on
}

}  // namespace neutrond::ops
