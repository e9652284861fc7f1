#include <algorithm>

#include "compiler/ops/affine.h"
#include "compiler/ops/build.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

constexpr Rule kConstantDivisor{
    "div.constant",
    "A divisor must be a constant without zeros, or a function of the dividend's own source. Any other may "
    "come so near 0 that the error in int8 has no bound.",
    "Keep the divisor away from 0, as by adding a constant. neutrond.quantize then rewrites the division."};
constexpr Rule kConstantStatistics{"batch_norm.constant",
                                   "A batch norm's parameters must be finite constants.",
                                   "Export the model in evaluation mode."};
constexpr Rewrite kAlpha{"alpha", "An operand's `alpha` joins its scale."};
constexpr Rewrite kDivision{"division",
                            "A division by a constant tensor is a multiplication by its reciprocal."};

/// The same stored numbers, meaning `factor` times as much.
TensorId magnify(Context& ctx, TensorId x, double factor) {
  if (factor == 1) return x;
  ctx.rewrite(kAlpha);
  const npu::Tensor source = ctx.tensor(x);
  const double scale = source.quantization.scale * factor;
  if (!is_usable_scale(scale)) {
    ctx.refuse(kWellFormed, fmt::format("alpha {:g}", factor));
    return x;
  }
  const Quantization parameters{static_cast<float>(scale), source.quantization.zero_point};
  if (source.constant) return ctx.add_constant(*source.constant, parameters);
  return apply_affine(ctx, x, {.factors = {factor}}, parameters);
}

/// The slack that each of two operands may use.
double share_of_slack(const Context& ctx, ValueId a, ValueId b) {
  return ctx.is_exact(a) || ctx.is_exact(b) ? ctx.slack : ctx.slack / 2;
}

/// A node with a constant operand that is not already an int8 tensor, as part of a chain.
std::optional<TensorId> lower_with_constant(Context& ctx) {
  if (std::optional<TensorId> swish = lower_decomposed_swish(ctx)) return swish;
  const bool is_plain = !ctx.number("other") && ctx.node.op != "aten::div" && ctx.is_exact(ctx.input()) &&
                        ctx.is_exact(ctx.tensor("other"));
  if (is_plain) return std::nullopt;
  const Chain chain = chain_to(ctx, ctx.result);
  if (!chain.nodes.empty()) return lower_chain(ctx, chain);
  if (const auto number = ctx.number("other")) return ctx.malformed(fmt::format("the operand {:g}", *number));
  return std::nullopt;
}

TensorId lower_sum(Context& ctx) {
  if (const std::optional<TensorId> resized = lower_decomposed_interpolation(ctx)) return *resized;
  if (const std::optional<TensorId> chain = lower_with_constant(ctx)) return *chain;
  const bool is_reversed = ctx.node.op == "aten::rsub";
  const ValueId a = ctx.tensor(is_reversed ? "other" : "self");
  const ValueId b = ctx.tensor(is_reversed ? "self" : "other");
  const double weight = *ctx.number("alpha") * (ctx.node.op == "aten::add" ? 1 : -1);
  if (weight == 0 || !std::isfinite(weight))
    return ctx.malformed(fmt::format("alpha {:g}", std::abs(weight)));

  // Beyond the result's range less the other term's, a term only saturates the result.
  const auto remainder = [&](Range other) {
    return Range{ctx.out.lowest() - other.high, ctx.out.highest() - other.low};
  };
  const double tolerance = share_of_slack(ctx, a, b);
  const TensorId first = ctx.within(a, {remainder(ctx.range_of(b).times(weight)), tolerance});
  const TensorId second =
      ctx.within(b, {remainder(ctx.range_of(a)).times(1 / weight), tolerance / std::abs(weight)});
  return combine(ctx, weight > 0 ? Code::add : Code::sub, first, magnify(ctx, second, std::abs(weight)),
                 ctx.out);
}

TensorId lower_mul(Context& ctx) {
  if (const std::optional<TensorId> chain = lower_with_constant(ctx)) return *chain;
  const ValueId a = ctx.input();
  const ValueId b = ctx.tensor("other");
  const double tolerance = share_of_slack(ctx, a, b);
  const TensorId first = ctx.within(a, {.tolerance = tolerance / ctx.range_of(b).magnitude()});
  const TensorId second = ctx.within(b, {.tolerance = tolerance / ctx.range_of(a).magnitude()});
  return combine(ctx, Code::mul, first, second, ctx.out);
}

TensorId lower_div(Context& ctx) {
  if (const std::optional<TensorId> chain = lower_with_constant(ctx)) return *chain;
  const TensorId dividend = ctx.exact(ctx.input());
  std::optional<std::vector<double>> numbers = ctx.constant_numbers(ctx.tensor("other"));
  if (!numbers || std::ranges::count(*numbers, 0) > 0) {
    ctx.refuse(kConstantDivisor, numbers ? "a zero" : "a computed divisor");
    return ctx.stand_in();
  }
  ctx.rewrite(kDivision);
  for (double& number : *numbers) number = 1 / number;
  const double tolerance = ctx.slack / Range::of(ctx.parameters_of(dividend)).magnitude();
  return combine(ctx, Code::mul, dividend,
                 ctx.approximate(*numbers, ctx.shape_of(ctx.tensor("other")), tolerance), ctx.out);
}

TensorId lower_extremum(Context& ctx) {
  // The converter fails on several broadcasts of these two operators, so they get none but a scalar's.
  const auto operand = [&](std::string_view name) {
    const TensorId x = ctx.with_rank(ctx.like_result(ctx.tensor(name)), ctx.shape.size());
    const bool is_scalar = ctx.tensor(x).constant && element_count(ctx.shape_of(x)) == 1;
    const bool broadcasts = broadcast_shape(ctx.shape_of(x), ctx.shape) == ctx.shape;
    return is_scalar || !broadcasts ? x : broadcast(ctx, x, ctx.shape);
  };
  const TensorId a = operand("self");
  const TensorId b = operand("other");
  return combine(ctx, ctx.node.op == "aten::maximum" ? Code::maximum : Code::minimum, a, b, ctx.out);
}

TensorId lower_neg(Context& ctx) {
  const TensorId x = ctx.within(ctx.input(), {Range::of(ctx.out).times(-1), ctx.slack});
  const Quantization in = ctx.parameters_of(x);
  const TensorId zero = ctx.add_constant(Array::of(DType::i8, {}, std::vector{in.quantize(0)}), in);
  return combine(ctx, Code::sub, zero, x, ctx.out);
}

TensorId lower_batch_norm(Context& ctx) {
  const Chain chain = chain_to(ctx, ctx.result);
  if (!chain.nodes.empty()) return lower_chain(ctx, chain);
  ctx.refuse(kConstantStatistics, "computed or infinite parameters");
  return ctx.stand_in();
}

}  // namespace

Family arithmetic_family() {
  // clang-format off
  return {"Arithmetic", {
      {"add(Tensor self, Operand other, Scalar alpha)", lower_sum, "ADD", Scheme::free, "", {},
       {&kScalarOperand, &kAlpha}},
      {"sub|rsub(Tensor self, Operand other, Scalar alpha)", lower_sum, "SUB", Scheme::free, "sub", {},
       {&kScalarOperand, &kAlpha}},
      {"mul(Tensor self, Operand other)", lower_mul, "MUL", Scheme::free, "", {}, {&kScalarOperand}},
      {"div(Tensor self, Operand other)", lower_div, "DEPTHWISE_CONV_2D or MUL", Scheme::none, "",
       {&kConstantDivisor}, {&kScalarOperand, &kDivision}},
      {"neg(Tensor self)", lower_neg, "SUB", Scheme::free},
      {"maximum|minimum(Tensor self, Tensor other)", lower_extremum, "MAXIMUM or MINIMUM", Scheme::selection},
      // The quantizer's rewrites leave addcmul only as a factor and an offset for each channel.
      {kBatchNorm, lower_batch_norm, "DEPTHWISE_CONV_2D", Scheme::weighted, "addcmul", {&kConstantStatistics},
       {&kStandaloneBatchNorm}}}};
  // clang-format on
}

}  // namespace neutrond::ops
