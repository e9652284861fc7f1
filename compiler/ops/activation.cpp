#include <algorithm>

#include "compiler/ops/build.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

constexpr Rule kRsqrtScale{
    .id = "rsqrt.scale",
    .demand = "The result's scale, times the square root of the input's, must be at most 1024.",
    .remedy = "Add a larger epsilon first; a calibration value near 0 has made the output range huge.",
    .is_numeric = true};

/// An operator with a fixed output that saturates beyond `reach`, to within one step.
TensorId saturating(Context& ctx, Code code, double reach, double steepest_slope) {
  const Quantization fixed = *info_of(code).fixed_output;
  const double rounding = ctx.out == fixed ? 0 : fixed.scale;
  const TensorId x = ctx.within(ctx.input(), {{-reach, reach}, (ctx.slack - rounding) / steepest_slope});
  return finish(ctx, ctx.add({code}, {x}, fixed), rounding);
}

TensorId lower_sigmoid(Context& ctx) { return saturating(ctx, Code::logistic, 5.55, 0.25); }
TensorId lower_tanh(Context& ctx) { return saturating(ctx, Code::tanh, 2.8, 1); }

TensorId lower_abs(Context& ctx) {
  const double high = ctx.out.highest();
  const TensorId x = ctx.within(ctx.input(), {{-high, high}, ctx.slack});
  check_ratio(ctx, ctx.parameters_of(x).scale, ctx.out);
  return ctx.add({Code::abs}, {x}, ctx.out);
}

TensorId lower_exp(Context& ctx) { return ctx.add({Code::exp}, {ctx.exact(ctx.input())}, ctx.out); }
TensorId lower_log(Context& ctx) { return ctx.add({Code::log}, {ctx.exact(ctx.input())}, ctx.out); }

TensorId lower_rsqrt(Context& ctx) {
  // LiteRT stops the whole model at a negative input, where PyTorch only gives a NaN.
  const TensorId x = ctx.clip(ctx.exact(ctx.input()), {.low = 0});
  const double largest = 1 / std::sqrt(ctx.parameters_of(x).scale);
  check_ratio(ctx, largest, ctx.out);
  // LiteRT would shift by more than 31 bits.
  if (const double coarseness = ctx.out.scale / largest; coarseness > 1024) {
    ctx.refuse(kRsqrtScale, fmt::format("{:.0f}", std::ceil(coarseness)), "1024");
  }
  return ctx.add({Code::rsqrt}, {x}, ctx.out);
}

TensorId lower_leaky_relu(Context& ctx) {
  const double slope = *ctx.number("negative_slope");
  const double steepest = std::max(1.0, std::abs(slope));
  const Range range{slope > 0 ? ctx.out.lowest() / slope : -INFINITY, ctx.out.highest()};
  const TensorId x = ctx.within(ctx.input(), {range, ctx.slack / steepest});
  if (!(steepest < 0x1p20)) return ctx.malformed(fmt::format("the slope {:g}", slope));
  check_ratio(ctx, ctx.parameters_of(x).scale * steepest, ctx.out);
  return ctx.add({.code = Code::leaky_relu, .slope = static_cast<float>(slope)}, {x}, ctx.out);
}

}  // namespace

Family activation_family() {
  // clang-format off
  return {"Activations", {
      {"sigmoid(Tensor self)", lower_sigmoid, "LOGISTIC", Scheme::fixed, "", {}, {},
       {.fixed_output = kProbability, .bounds = {0, 1}}},
      {"tanh(Tensor self)", lower_tanh, "TANH", Scheme::fixed, "", {}, {},
       {.fixed_output = litert::kTanhOutput, .bounds = {-1, 1}}},
      {"abs(Tensor self)", lower_abs, "ABS", Scheme::free},
      {"exp(Tensor self)", lower_exp, "EXP", Scheme::free},
      {"log(Tensor self)", lower_log, "LOG", Scheme::free},
      {"rsqrt(Tensor self)", lower_rsqrt, "RSQRT", Scheme::free, "", {&kRsqrtScale}},
      {"leaky_relu(Tensor self, Scalar negative_slope)", lower_leaky_relu, "LEAKY_RELU", Scheme::free}}};
  // clang-format on
}

}  // namespace neutrond::ops
