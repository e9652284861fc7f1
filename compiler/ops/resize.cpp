#include "compiler/ops/build.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/resample.h"

namespace neutrond::ops {
namespace {

/// `share` of the position after `first`, and the rest of that one.
Mixture between(int64_t first, double share) {
  constexpr double kNegligible = 1e-6;
  if (share < kNegligible || share > 1 - kNegligible) return {first + std::lround(share), {1}};
  return {first, {1 - share, share}};
}

Resampling interpolation(int axis, int64_t from, int64_t to, double given, bool align_corners) {
  const auto last = static_cast<double>(from - 1);
  const double step = given > 0 ? 1 / given : 1.0 * from / to;
  Resampling along{axis};
  for (int64_t i = 0; i < to; ++i) {
    const double exact = align_corners ? last * i / std::max<int64_t>(to - 1, 1) : (i + 0.5) * step - 0.5;
    // PyTorch copies an axis that keeps its size, whatever the factor.
    const double position = from == to ? i : std::clamp(exact, 0.0, last);
    along.mixtures.push_back(between(static_cast<int64_t>(position), position - std::floor(position)));
  }
  return along;
}

TensorId lower_resize(Context& ctx) {
  const Shape& input = ctx.shape_of(ctx.input());
  if (input.size() != 4 || ctx.shape.size() != 4 || input[0] != ctx.shape[0] || input[1] != ctx.shape[1])
    return ctx.malformed("a tensor that is not [N,C,H,W]");
  const bool is_bilinear = ctx.has("align_corners");
  const bool align_corners = is_bilinear && ctx.flag("align_corners");
  bool has_plain_factors = true;
  bool npu_has_factors = true;
  for (const int axis : {2, 3}) {
    const double given = align_corners ? 0 : given_factor(ctx, axis - 2);
    has_plain_factors &= given == 0 || given == 1.0 * ctx.shape[axis] / input[axis];
    npu_has_factors &= npu::is_resize_factor(input[axis], ctx.shape[axis], align_corners);
  }
  if (input == ctx.shape && has_plain_factors) return ctx.like_result(ctx.input());

  TensorId x = is_bilinear ? ctx.exact(ctx.input()) : ctx.like_result(ctx.input());
  if ((has_plain_factors && npu_has_factors) || !ctx.may_rewrite()) {
    if (!has_plain_factors) ctx.refuse(npu::kResizeFactor, "a fractional scale factor", "1, 2, 4 or 8 times");
    const Quantization in = ctx.parameters_of(x);
    const Code code = is_bilinear ? Code::resize_bilinear : Code::resize_nearest_neighbor;
    return finish(ctx, ctx.add({.code = code, .align_corners = align_corners}, {x}, in, ctx.shape),
                  in.scale / 2);
  }
  if (!check_listable(ctx, std::max(ctx.shape[2], ctx.shape[3]))) return ctx.stand_in();
  std::vector<Resampling> axes;
  for (const int axis : {2, 3}) {
    if (is_bilinear) {
      axes.push_back(
          interpolation(axis, input[axis], ctx.shape[axis], given_factor(ctx, axis - 2), align_corners));
      continue;
    }
    axes.push_back({axis});
    for (const int64_t source : nearest_sources(ctx.graph, ctx, axis))
      axes.back().mixtures.push_back({source, {1}});
  }
  return resample(ctx, x, std::move(axes));
}

/// The positions of `x[..., positions]`, if the node is that.
std::optional<std::vector<double>> positions_on_last_axis(const Context& ctx, const Call& index) {
  const auto* lists = std::get_if<OptionalTensorList>(&index.argument("indices"));
  if (!lists || lists->size() != ctx.shape.size() || ctx.shape_of(index.input()).size() != lists->size() ||
      !lists->back())
    return std::nullopt;
  const TensorType& list = ctx.graph.type(*lists->back());
  const bool fits =
      tensors_in({*lists}).size() == 1 && list.dtype == DType::i64 && list.shape == Shape{ctx.shape.back()};
  return fits ? ctx.constant_numbers(*lists->back()) : std::nullopt;
}

}  // namespace

std::optional<TensorId> lower_decomposed_interpolation(Context& ctx) {
  constexpr Schema kIndex = "index(Tensor self, Tensor?[] indices)";
  constexpr Schema kSum = "add|sub(Tensor self, Tensor other, Scalar alpha)";
  const auto left =
      ctx.node.op == "aten::add" && match(ctx.node, kSum) ? ctx.producer(ctx.input(), kIndex) : std::nullopt;
  if (!left || ctx.number("alpha") != 1 || ctx.shape.empty()) return std::nullopt;
  const auto product = ctx.producer(ctx.tensor("other"), "mul(Tensor self, Tensor other)");
  const auto rise = product ? ctx.producer(product->input(), kSum) : std::nullopt;
  if (!rise || rise->node.op != "aten::sub" || rise->number("alpha") != 1 ||
      rise->tensor("other") != ctx.input())
    return std::nullopt;
  const auto right = ctx.producer(rise->input(), kIndex);
  if (!right || right->input() != left->input() ||
      ctx.shape_of(product->tensor("other")) != Shape{ctx.shape.back()})
    return std::nullopt;
  const auto firsts = positions_on_last_axis(ctx, *left);
  const auto seconds = positions_on_last_axis(ctx, *right);
  const auto shares = ctx.constant_numbers(product->tensor("other"));
  if (!firsts || !seconds || !shares) return std::nullopt;

  Resampling along{static_cast<int>(ctx.shape.size()) - 1};
  for (size_t i = 0; i < shares->size(); ++i) {
    const double gap = (*seconds)[i] - (*firsts)[i];
    const double share = (*shares)[i];
    if ((*firsts)[i] < 0 || (*seconds)[i] >= ctx.shape_of(left->input()).back() || gap < 0 || gap > 1 ||
        share < 0 || share > 1)
      return std::nullopt;
    along.mixtures.push_back(between(static_cast<int64_t>((*firsts)[i]), gap * share));
  }
  for (const Call* part : {&*left, &*right, &*rise, &*product}) ctx.absorb(part->node);
  return resample(ctx, ctx.exact(left->input()), {along});
}

Family resize_family() {
  const std::vector rules = {&npu::kResizeFactor, &kMatrixSize};
  // clang-format off
  return {"Resizing", {
      {"upsample_nearest2d(Tensor input, int[]? output_size, any scale_factors)", lower_resize,
       "RESIZE_NEAREST_NEIGHBOR, or as `index`", Scheme::selection,
       "upsample_nearest1d upsample_nearest2d _upsample_nearest_exact1d _upsample_nearest_exact2d", rules,
       {&kGather, &kResample}, {.selects = true}},
      {"upsample_bilinear2d(Tensor input, int[]? output_size, bool align_corners, any scale_factors)",
       lower_resize, "RESIZE_BILINEAR or CONV_2D, also for decomposed linear resizing", Scheme::average,
       "upsample_linear1d upsample_bilinear2d", rules, {&kGather, &kResample}}}};
  // clang-format on
}

}  // namespace neutrond::ops
