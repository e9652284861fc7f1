#include <algorithm>

#include "compiler/ops/build.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

constexpr Rule kSoftmaxScale{
    .id = "softmax.scale",
    .demand = "The input's scale must be at least 2^-20.",
    .remedy = "Calibrate with data that exercises this layer; its input range is nearly empty.",
    .is_numeric = true};
constexpr Rule kLogSoftmaxClasses{
    .id = "log_softmax.classes",
    .demand =
        "Each class adds to the error of the int8 sum of exponentials, which "
        "may cost at most two steps of the result.",
    .remedy =
        "Leave log_softmax out if only the largest class matters. neutrond.quantize takes more classes, by "
        "measuring the error on your data.",
    .is_numeric = true};
constexpr Rewrite kSoftmaxAxis{"softmax_axis", "A softmax on an inner axis is transposed to the last one."};
constexpr Rewrite kSoftmaxRows{"softmax_rows",
                               "A softmax with too many rows or elements works on some rows at a time."};
constexpr Rewrite kSoftmaxPadding{"softmax_padding",
                                  "For SDK 3.1.3, a softmax takes each row less its maximum, padded to a "
                                  "multiple of 8 with a value that gets no weight."};

/// Each element less the largest along the axis. With the operand's own scale, that has no error.
TensorId below_maximum(Context& ctx, TensorId x, int axis, float scale) {
  const TensorId largest = ctx.add({Code::reduce_max, {axis}}, {x}, ctx.parameters_of(x));
  return combine(ctx, Code::sub, x, largest, {scale, 127});
}

TensorId softmax_in_pieces(Context& ctx, TensorId x, int axis, int cut, int64_t step) {
  const int64_t length = ctx.shape_of(x)[cut];
  std::vector<TensorId> pieces;
  for (int64_t start = 0; start < length; start += step) {
    const TensorId piece = ctx.slice(x, cut, start, std::min(step, length - start));
    pieces.push_back(ctx.add({Code::softmax, {axis}}, {piece}, kProbability));
  }
  return ctx.concatenate(pieces, cut);
}

/// In pieces, if the limits demand that.
TensorId softmax(Context& ctx, TensorId x, int axis) {
  constexpr int64_t kMostPieces = 64;
  const Shape shape = ctx.shape_of(x);
  const int64_t rows = element_count(shape) / shape[axis];
  const int64_t most = std::min(ctx.target.max_softmax_rows, ctx.target.max_softmax_elements / shape[axis]);
  if (rows <= most || rows > most * kMostPieces || shape[axis] > ctx.target.max_softmax_channels ||
      !ctx.may_rewrite())
    return ctx.add({Code::softmax, {axis}}, {x}, kProbability);

  ctx.rewrite(kSoftmaxRows);
  // Cutting one axis keeps the others, and fitting can then take bands along any of them.
  Shape others = shape;
  others[axis] = 0;
  const int longest = static_cast<int>(std::ranges::max_element(others) - others.begin());
  if (const int64_t step = most / (rows / shape[longest]); shape[longest] <= step * kMostPieces)
    return softmax_in_pieces(ctx, x, axis, longest, step);

  Axes axis_last = identity_order(shape.size());
  std::rotate(axis_last.begin() + axis, axis_last.begin() + axis + 1, axis_last.end());
  x = ctx.reshape(ctx.permute(x, axis_last), {rows, shape[axis]});
  x = softmax_in_pieces(ctx, x, 1, 0, most);
  return ctx.permute(ctx.reshape(x, permuted(shape, axis_last)), inverse(axis_last));
}

TensorId padded_softmax(Context& ctx, TensorId x, int axis, int64_t extra) {
  ctx.rewrite(kSoftmaxPadding);
  const Shape shape = ctx.shape_of(x);
  const float own = ctx.parameters_of(x).scale;
  // The padding lies 255 steps below the maximum, where all of it must weigh less than half a step.
  const float scale = std::max(own, static_cast<float>(std::log(2 * extra / kProbability.scale) / 255));
  // Logits that are each off by h, but for the largest, move a probability by at most h / 3.
  const double error = extra * std::exp(-255.0 * scale) + (scale == own ? 0 : scale / 6);
  ctx.afford(kResolution, error + (ctx.out == kProbability ? 0 : kProbability.scale), ctx.slack);
  Shape after(shape.size());
  after[axis] = extra;
  x = ctx.pad(below_maximum(ctx, x, axis, scale), Shape(shape.size()), after, -128);
  return ctx.slice(softmax(ctx, x, axis), axis, 0, shape[axis]);
}

std::optional<int> axis_of(Context& ctx) {
  const std::optional<int> axis = axis_in(ctx.integer("dim"), std::ssize(ctx.shape));
  if (axis && ctx.shape_of(ctx.input()) == ctx.shape) return axis;
  ctx.refuse(kWellFormed, fmt::format("axis {} of {}", ctx.integer("dim"), to_text(ctx.shape)));
  return std::nullopt;
}

TensorId lower_softmax(Context& ctx) {
  const int rank = static_cast<int>(ctx.shape.size());
  const std::optional<int> axis = axis_of(ctx);
  if (!axis) return ctx.stand_in();
  if (*axis != rank - 1 && !(rank == 4 && *axis == 1)) ctx.rewrite(kSoftmaxAxis);

  const TensorId x = ctx.with_rank(ctx.exact(ctx.input()), 2);
  if (const float scale = ctx.parameters_of(x).scale; scale < 0x1p-20)
    ctx.refuse(kSoftmaxScale, fmt::format("{:g}", scale), "2^-20");
  const int64_t extra = round_up(ctx.shape[*axis], ctx.target.softmax_channel_multiple) - ctx.shape[*axis];
  const int along = rank == 1 ? 1 : *axis;
  const TensorId y =
      extra > 0 && ctx.may_rewrite() ? padded_softmax(ctx, x, along, extra) : softmax(ctx, x, along);
  return finish(ctx, ctx.reshape(y, ctx.shape), kProbability.scale);
}

TensorId lower_log_softmax(Context& ctx) {
  const std::optional<int> axis = axis_of(ctx);
  if (!axis) return ctx.stand_in();
  ctx.rewrite(kLogSoftmax);
  const TensorId x = ctx.exact(ctx.input());
  const auto classes = static_cast<double>(ctx.shape[*axis]);
  const auto up_to = [](double high) { return Quantization{static_cast<float>(high / 255), -128}; };
  const Quantization power = up_to(1);
  const Quantization total = up_to(classes);
  const Quantization logarithm = up_to(std::log(classes + 1));
  // The largest power is exactly 1, so the logarithm magnifies no error of the sum.
  ctx.afford(kLogSoftmaxClasses, ((classes - 1) * power.scale + total.scale + logarithm.scale) / 2,
             ctx.slack);

  const TensorId distances = below_maximum(ctx, x, *axis, ctx.parameters_of(x).scale);
  const TensorId sum = weighted_sum(ctx, ctx.add({Code::exp}, {distances}, power), {*axis}, 1, total);
  return combine(ctx, Code::sub, distances, ctx.add({Code::log}, {sum}, logarithm), ctx.out);
}

}  // namespace

Family softmax_family() {
  // clang-format off
  return {"Softmax", {
      {"_softmax(Tensor self, int dim, bool half_to_float)", lower_softmax, "SOFTMAX", Scheme::fixed,
       "_softmax softmax",
       {&npu::kSoftmaxChannels, &npu::kSoftmaxRows, &npu::kSoftmaxElements, &npu::kSoftmaxMultiple,
        &kSoftmaxScale}, {&kSoftmaxAxis, &kSoftmaxRows, &kSoftmaxPadding},
       {.fixed_output = kProbability, .bounds = {0, 1}}},
      {"_log_softmax(Tensor self, int dim, bool half_to_float)", lower_log_softmax,
       "REDUCE_MAX, SUB, EXP, a sum and LOG", Scheme::none, "", {&kLogSoftmaxClasses}, {&kLogSoftmax}}}};
  // clang-format on
}

}  // namespace neutrond::ops
