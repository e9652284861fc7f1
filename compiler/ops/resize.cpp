#include "compiler/ops/build.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

TensorId lower_resize(Context& ctx) {
  const Shape& input = ctx.shape_of(ctx.input());
  if (input.size() != 4 || ctx.shape.size() != 4 || input[0] != ctx.shape[0] || input[1] != ctx.shape[1])
    return ctx.malformed("a tensor that is not [N,C,H,W]");
  const bool is_bilinear = ctx.has("align_corners");
  const bool align_corners = is_bilinear && ctx.flag("align_corners");
  // PyTorch samples by the factor that it was given, not by the one that the sizes show.
  const auto* given = std::get_if<DoubleList>(&ctx.argument("scale_factors"));
  const auto factor = [&](int axis) { return static_cast<double>(ctx.shape[axis]) / input[axis]; };
  if (given && !align_corners && *given != DoubleList{factor(2), factor(3)})
    ctx.refuse(npu::kResizeFactor, "a fractional scale factor", "1, 2, 4 or 8 times");
  if (input == ctx.shape) return ctx.like_result(ctx.input());
  if (!is_bilinear)
    return ctx.add({Code::resize_nearest_neighbor}, {ctx.like_result(ctx.input())}, ctx.out, ctx.shape);
  const TensorId x = ctx.exact(ctx.input());
  const Quantization in = ctx.parameters_of(x);
  return finish(ctx,
                ctx.add({.code = Code::resize_bilinear, .align_corners = align_corners}, {x}, in, ctx.shape),
                in.scale / 2);
}

}  // namespace

Family resize_family() {
  // clang-format off
  return {"Resizing", {
      {"upsample_nearest2d(Tensor input, int[]? output_size, any scale_factors)", lower_resize,
       "RESIZE_NEAREST_NEIGHBOR", Scheme::selection, "", {&npu::kResizeFactor}, {}, {.selects = true}},
      {"upsample_bilinear2d(Tensor input, int[]? output_size, bool align_corners, any scale_factors)",
       lower_resize, "RESIZE_BILINEAR", Scheme::average, "", {&npu::kResizeFactor}}}};
  // clang-format on
}

}  // namespace neutrond::ops
