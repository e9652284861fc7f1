#include "compiler/ops/gates.h"

#include <algorithm>

#include "compiler/ops/affine.h"
#include "compiler/ops/build.h"

namespace neutrond::ops {
namespace {

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

bool is_near(double a, double b) { return std::abs(a - b) < 1e-6; }

/// Whether `factor` times the chain is clamp(x / 6 + 1/2, 0, 1).
bool is_hard_sigmoid(const Chain& chain, double factor) {
  return !chain.affine.axis && is_near(factor * chain.affine.factors[0], 1.0 / 6) &&
         is_near(factor * chain.affine.offsets[0], 0.5) && is_near(factor * chain.bounds.low, 0) &&
         is_near(factor * chain.bounds.high, 1);
}

}  // namespace

void require_newer_sdk(Site& site, std::string_view litert_operator) {
  if (site.target.has_newer_operators) return;
  site.refuse(kNewerOperator, fmt::format("{} with SDK {}", litert_operator, site.target.rules.text()),
              "SDK 3.2");
}

TensorId hard_swish(Site& site, ValueId x) {
  require_newer_sdk(site, "HARD_SWISH");
  constexpr double kSteepestSlope = 1.5;
  const TensorId input =
      site.within(x, {{-3, std::max(3.0, site.out.highest())}, site.slack / kSteepestSlope});
  const double ratio = site.parameters_of(input).scale / site.out.scale;
  if (ratio >= 127.9) site.refuse(kHardSwishRatio, fmt::format("{:.0f}", ratio), "128");
  return pointwise(site, Code::hard_swish, input, site.out);
}

TensorId silu(Site& site, ValueId x) {
  site.rewrite(kSilu);
  constexpr double kSteepestSlope = 1.1;
  constexpr double kDeepestDip = 0.3;
  // SiLU fades towards minus infinity, and is x less a little towards plus infinity.
  Range range{-2, site.out.highest() + kDeepestDip};
  while (-range.low * logistic(range.low) > site.out.scale / 2) range.low -= 0.25;
  const bool is_exact = site.is_exact(x);
  const double input_share = is_exact ? 0 : site.slack / 2;
  const TensorId input = site.within(x, {range, input_share / kSteepestSlope});

  const Quantization in = site.parameters_of(input);
  const auto visible = [&](double y) { return std::clamp(y, site.out.lowest(), site.out.highest()); };
  double gate_error = 0;
  for (int stored = -128; stored < 128; ++stored) {
    const double real = in.real(stored);
    const double gate = kProbability.real(kProbability.quantize(logistic(real)));
    gate_error = std::max(gate_error, std::abs(visible(real * gate) - visible(real * logistic(real))));
  }
  site.afford(kResolution, gate_error, site.slack - input_share);
  // A negative input's product is small, because its gate is.
  check_overshoot(site, std::max(in.highest(), std::min(-in.lowest(), kDeepestDip)));
  check_ratio(site, in.scale * kProbability.scale, site.out);
  const TensorId gate = pointwise(site, Code::logistic, input, kProbability);
  return site.add(litert::Pointwise{Code::mul}, {input, gate}, site.shape_of(input), site.out);
}

std::optional<TensorId> lower_gated(Site& site) {
  const Chain scaling = chain_to(site, site.result);
  const bool only_scales = !scaling.affine.axis && scaling.affine.offsets[0] == 0 &&
                           std::isinf(scaling.bounds.low) && std::isinf(scaling.bounds.high);
  const Node* product = only_scales ? site.producer(scaling.source, "aten::mul", "TT") : nullptr;
  if (!product) return std::nullopt;

  for (const size_t side : {0, 1}) {
    const ValueId x = tensor_at(*product, side);
    const ValueId gate = tensor_at(*product, 1 - side);
    const Node* sigmoid = site.producer(gate, "aten::sigmoid", "T");
    if (sigmoid && scaling.nodes.empty() && tensor_at(*sigmoid, 0) == x) {
      site.absorb(*sigmoid);
      return silu(site, x);
    }
    const Chain chain = chain_to(site, gate, x);
    if (chain.source != x || !is_hard_sigmoid(chain, scaling.affine.factors[0])) continue;
    std::vector<const Node*> parts = scaling.nodes;
    parts.push_back(product);
    parts.insert(parts.end(), chain.nodes.begin(), chain.nodes.end());
    for (const Node* part : std::span(parts).subspan(1)) site.absorb(*part);
    return hard_swish(site, x);
  }
  return std::nullopt;
}

}  // namespace neutrond::ops
