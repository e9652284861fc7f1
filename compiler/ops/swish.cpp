#include <algorithm>

#include "compiler/ops/affine.h"
#include "compiler/ops/build.h"
#include "compiler/ops/registry.h"

// SiLU and hardswish, which stock ExecuTorch decomposes into x times a sigmoid of x.
namespace neutrond::ops {
namespace {

constexpr Rule kHardSwishRatio{
    .id = "hardswish.ratio",
    .demand = "The input's scale must be less than 128 times the output's.",
    .remedy = "Calibrate with data that exercises this layer; its output range is nearly empty.",
    .is_numeric = true};
constexpr Rewrite kSilu{"silu", "SiLU is LOGISTIC and MUL."};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

bool is_near(double a, double b) { return std::abs(a - b) < 1e-6; }

/// Whether `factor` times the chain is clamp(x / 6 + 1/2, 0, 1).
bool is_hard_sigmoid(const Chain& chain, double factor) {
  return !chain.affine.axis && is_near(factor * chain.affine.factors[0], 1.0 / 6) &&
         is_near(factor * chain.affine.offsets[0], 0.5) && is_near(factor * chain.bounds.low, 0) &&
         is_near(factor * chain.bounds.high, 1);
}

TensorId hard_swish(Context& ctx, ValueId x) {
  constexpr double kSteepestSlope = 1.5;
  const TensorId input = ctx.within(x, {{-3, std::max(3.0, ctx.out.highest())}, ctx.slack / kSteepestSlope});
  const double ratio = ctx.parameters_of(input).scale / ctx.out.scale;
  if (ratio >= 127.9) ctx.refuse(kHardSwishRatio, fmt::format("{:.0f}", ratio), "128");
  return ctx.add({Code::hard_swish}, {input}, ctx.out);
}

TensorId silu(Context& ctx, ValueId x) {
  ctx.rewrite(kSilu);
  constexpr double kSteepestSlope = 1.1;
  constexpr double kDeepestDip = 0.3;
  // SiLU fades towards minus infinity, and is x less a little towards plus infinity.
  Range range{-2, ctx.out.highest() + kDeepestDip};
  while (-range.low * logistic(range.low) > ctx.out.scale / 2) range.low -= 0.25;
  const bool is_exact = ctx.is_exact(x);
  const double input_share = is_exact ? 0 : ctx.slack / 2;
  const TensorId input = ctx.within(x, {range, input_share / kSteepestSlope});

  const Quantization in = ctx.parameters_of(input);
  const auto visible = [&](double y) { return std::clamp(y, ctx.out.lowest(), ctx.out.highest()); };
  double sigmoid_error = 0;
  for (int stored = -128; stored < 128; ++stored) {
    const double real = in.real(stored);
    const double factor = kProbability.real(kProbability.quantize(logistic(real)));
    sigmoid_error =
        std::max(sigmoid_error, std::abs(visible(real * factor) - visible(real * logistic(real))));
  }
  ctx.afford(kResolution, sigmoid_error, ctx.slack - input_share);
  // A negative input's product is small, because its sigmoid is.
  check_overshoot(ctx, std::max(in.highest(), std::min(-in.lowest(), kDeepestDip)), ctx.out);
  check_ratio(ctx, in.scale * kProbability.scale, ctx.out);
  const TensorId factor = ctx.add({Code::logistic}, {input}, kProbability);
  return ctx.add({Code::mul}, {input, factor}, ctx.out);
}

}  // namespace

Family swish_family() {
  // clang-format off
  return {"SiLU and hardswish", {
      {"hardswish(Tensor self)", [](Context& ctx) { return hard_swish(ctx, ctx.input()); },
       "HARD_SWISH, also when decomposed", Scheme::free, "", {&kHardSwishRatio}},
      {"silu(Tensor self)", [](Context& ctx) { return silu(ctx, ctx.input()); },
       "LOGISTIC and MUL, also when decomposed", Scheme::none, "", {}, {&kSilu}}}};
  // clang-format on
}

std::optional<TensorId> lower_decomposed_swish(Context& ctx) {
  const Chain scaling = chain_to(ctx, ctx.result);
  const bool only_scales = !scaling.affine.axis && scaling.affine.offsets[0] == 0 &&
                           std::isinf(scaling.bounds.low) && std::isinf(scaling.bounds.high);
  const auto product = ctx.producer(scaling.source, "mul(Tensor self, Tensor other)");
  if (!only_scales || !product) return std::nullopt;

  const ValueId left = product->tensor("self");
  const ValueId right = product->tensor("other");
  for (const auto& [x, factor] : {std::pair{left, right}, {right, left}}) {
    const auto sigmoid = ctx.producer(factor, "sigmoid(Tensor self)");
    if (sigmoid && scaling.nodes.empty() && sigmoid->input() == x) {
      ctx.absorb(sigmoid->node);
      return silu(ctx, x);
    }
    const Chain chain = chain_to(ctx, factor, x);
    if (chain.source != x || !is_hard_sigmoid(chain, scaling.affine.factors[0])) continue;
    std::vector<const Node*> parts = scaling.nodes;
    parts.push_back(&product->node);
    parts.insert(parts.end(), chain.nodes.begin(), chain.nodes.end());
    for (const Node* part : std::span(parts).subspan(1)) ctx.absorb(*part);
    return hard_swish(ctx, x);
  }
  return std::nullopt;
}

}  // namespace neutrond::ops
