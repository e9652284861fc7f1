#include "compiler/ops/build.h"

#include <algorithm>

#include "compiler/ops/affine.h"

namespace neutrond::ops {

namespace {

/// Whether a tensor is a constant that holds nothing but one real number.
bool is_all(const Context& ctx, TensorId x, double number) {
  const npu::Tensor& tensor = ctx.tensor(x);
  return tensor.constant && std::ranges::all_of(tensor.constant->numbers(), [&](double stored) {
           return static_cast<float>(tensor.quantization.real(static_cast<int>(stored))) == number;
         });
}

/// The operand that comes through unchanged, as in x + 0 and 1 * x.
std::optional<TensorId> unchanged_operand(const Context& ctx, Code code, TensorId a, TensorId b,
                                          const Shape& shape) {
  if (code != Code::add && code != Code::sub && code != Code::mul) return std::nullopt;
  const double neutral = code == Code::mul ? 1 : 0;
  if (ctx.shape_of(a) == shape && is_all(ctx, b, neutral)) return a;
  if (code != Code::sub && ctx.shape_of(b) == shape && is_all(ctx, a, neutral)) return b;
  return std::nullopt;
}

/// The real numbers that a tensor can hold.
Range span_of(const Context& ctx, TensorId x) {
  const npu::Tensor& tensor = ctx.tensor(x);
  if (!tensor.constant) return Range::of(tensor.quantization);
  const auto [low, high] = std::ranges::minmax(tensor.constant->numbers());
  return {tensor.quantization.real(static_cast<int>(low)), tensor.quantization.real(static_cast<int>(high))};
}

}  // namespace

TensorId broadcast(Context& ctx, TensorId x, const Shape& shape) {
  if (ctx.shape_of(x) != shape) ctx.rewrite(kBroadcast);
  return ctx.expand(x, shape);
}

TensorId combine(Context& ctx, Code code, TensorId a, TensorId b, Quantization out) {
  const double first = ctx.parameters_of(a).scale;
  const double second = ctx.parameters_of(b).scale;
  if (code == Code::mul) {
    check_ratio(ctx, first * second, out);
    check_overshoot(ctx, span_of(ctx, a).magnitude() * span_of(ctx, b).magnitude(), out);
  } else if (code == Code::add || code == Code::sub) {
    check_ratio(ctx, std::max(first, second), out);
    const Range left = span_of(ctx, a);
    const Range right = span_of(ctx, b).times(code == Code::add ? 1 : -1);
    check_overshoot(ctx, Range{left.low + right.low, left.high + right.high}.magnitude(), out);
  }
  const std::optional<Shape> shape = broadcast_shape(ctx.shape_of(a), ctx.shape_of(b));
  if (!shape)
    return ctx.malformed(
        fmt::format("operands {} and {}", to_text(ctx.shape_of(a)), to_text(ctx.shape_of(b))));
  a = ctx.with_rank(a, shape->size());
  b = ctx.with_rank(b, shape->size());
  if (ctx.shape_of(a) != shape && ctx.shape_of(b) != shape) {
    // The NPU broadcasts one side only. Copies of a constant would fill the flash.
    TensorId& copied = ctx.tensor(a).constant ? b : a;
    copied = broadcast(ctx, copied, *shape);
  }
  // The converter optimises such an operator away, even if it changes the parameters.
  const std::optional<TensorId> unchanged = unchanged_operand(ctx, code, a, b, *shape);
  if (unchanged && (ctx.may_rewrite() || ctx.parameters_of(*unchanged) == out))
    return requantize(ctx, *unchanged, out);
  return ctx.add({.code = code, .is_idle = unchanged.has_value()}, {a, b}, out);
}

TensorId requantize(Context& ctx, TensorId x, Quantization out) {
  if (ctx.parameters_of(x) == out) return x;
  ctx.rewrite(kRequantize);
  return apply_affine(ctx, x, {}, out);
}

TensorId finish(Context& ctx, TensorId rounded, double rounding_error) {
  if (ctx.parameters_of(rounded) != ctx.out) ctx.afford(kResolution, rounding_error, ctx.slack);
  return requantize(ctx, rounded, ctx.out);
}

void check_ratio(Context& ctx, double input_scale, Quantization out) {
  ctx.at_most(kScaleRatio, input_scale / out.scale);
}

void check_overshoot(Context& ctx, double peak, Quantization out) {
  // The kernels narrow to 16 bits, then add the zero point, and only then clip.
  constexpr int kMostSteps = 32000;
  if (const double steps = peak / out.scale; steps > kMostSteps) {
    ctx.refuse(kOvershoot, fmt::format("{:.0f}", std::ceil(steps)), std::to_string(kMostSteps));
  }
}

}  // namespace neutrond::ops
