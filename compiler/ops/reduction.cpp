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

constexpr Rule kIndices{"reduce.indices", "Nothing may read the indices of a maximum or a minimum.",
                        "Use amax or amin, and find the indices outside the model."};
constexpr Rewrite kValuesOnly{
    "values_only", "`max` and `min` are REDUCE_MAX and REDUCE_MIN where only their values are used."};

struct Reduction {
  Axes axes;   // Sorted, and without those of size 1.
  Shape kept;  // The result's shape if it keeps its axes.
  int64_t terms = 1;
};

/// No axes means all of them.
std::optional<Reduction> reduction_of(const Context& ctx) {
  const Shape& input = ctx.shape_of(ctx.input());
  const bool has_axes = ctx.has("dim");
  const IntList listed = !has_axes           ? IntList{}
                         : ctx.number("dim") ? IntList{ctx.integer("dim")}
                                             : ctx.ints("dim");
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

TensorId lower_sum_or_mean(Context& ctx) {
  const std::optional<Reduction> reduction = reduction_of(ctx);
  if (!reduction) return ctx.malformed("axes that do not fit the shapes");
  if (reduction->axes.empty()) return ctx.reshape(ctx.like_result(ctx.input()), ctx.shape);

  const bool is_mean = ctx.node.op == "aten::mean";
  const TensorId x = ctx.exact(ctx.input());
  if (ctx.parameters_of(x) != ctx.out) {
    const double factor = is_mean ? 1 / static_cast<double>(reduction->terms) : 1;
    return ctx.reshape(weighted_sum(ctx, x, reduction->axes, factor, ctx.out), ctx.shape);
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
  if (ctx.node.op == "aten::max" || ctx.node.op == "aten::min") ctx.rewrite(kValuesOnly);
  if (ctx.node.outputs.size() > 1 && ctx.is_used(ctx.node.outputs[1])) ctx.refuse(kIndices, "they are read");
  const Code code = ctx.node.op.ends_with("max") ? Code::reduce_max : Code::reduce_min;
  return reduce(ctx, code, ctx.like_result(ctx.input()), *reduction);
}

}  // namespace

TensorId weighted_sum(Context& ctx, TensorId x, const Axes& axes, double factor, Quantization out) {
  ctx.rewrite(kSumByWeights);
  const Shape input = ctx.shape_of(x);
  Shape kept = input;
  for (const int axis : axes) kept[axis] = 1;
  if ((input.size() == 3 || input.size() == 4) && axes[0] >= 2) {
    Shape image = input;
    image.resize(4, 1);
    const Pair size = {input[2] / kept[2], input.size() == 4 ? input[3] / kept[3] : 1};
    const std::optional<Layer> layer = ctx.takes_kernel(Code::depthwise_conv_2d, image, {size})
                                           ? summing_layer(ctx, {image[1], 1, size[0], size[1]}, factor)
                                           : std::nullopt;
    if (layer)
      return ctx.reshape(convolve(ctx, Code::depthwise_conv_2d, ctx.reshape(x, image), *layer, {}, out),
                         kept);
  }
  const std::optional<Layer> layer =
      summing_layer(ctx, {1, element_count(input) / element_count(kept)}, factor);
  if (!layer) return ctx.stand_in(kept, out);
  Axes permutation = identity_order(input.size());
  std::ranges::stable_partition(permutation,
                                [&](int axis) { return !std::ranges::binary_search(axes, axis); });
  return ctx.reshape(dense(ctx, ctx.permute(x, permutation), input.size() - axes.size(), *layer, out), kept);
}

Family reduction_family() {
  // clang-format off
  return {"Reductions", {
      {"sum(Tensor self, int[]? dim, bool keepdim, any dtype)", lower_sum_or_mean, "SUM", Scheme::free, "",
       {}, {&kSumByWeights}},
      {"mean(Tensor self, int[]? dim, bool keepdim, any dtype)", lower_sum_or_mean, "MEAN", Scheme::average,
       "", {}, {&kSumByWeights}},
      {"mean(Tensor self, any dtype)", lower_sum_or_mean, "MEAN", Scheme::average, "", {}, {&kSumByWeights}},
      {"max|min(Tensor self, int dim, bool keepdim)", lower_amax_or_amin, "REDUCE_MAX or REDUCE_MIN",
       Scheme::none, "", {&kIndices}, {&kValuesOnly}, {.selects = true}},
      {"max|min(Tensor self)", lower_amax_or_amin, "REDUCE_MAX or REDUCE_MIN", Scheme::none, "", {&kIndices},
       {&kValuesOnly}, {.selects = true}},
      {"amax|amin(Tensor self, int[] dim, bool keepdim)", lower_amax_or_amin, "REDUCE_MAX or REDUCE_MIN",
       Scheme::selection, "", {}, {}, {.selects = true}}}};
  // clang-format on
}

}  // namespace neutrond::ops
