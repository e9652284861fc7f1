#include "compiler/ops/build.h"
#include "compiler/ops/filter.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

constexpr Rule kBmmDistinct{"bmm.distinct", "The operands of a bmm must be two tensors.",
                            "Quantize the two uses with different scales."};
constexpr Rewrite kPerChannelLinear{"per_channel_linear",
                                    "A linear layer with a scale for each output is a 1x1 convolution."};
constexpr Rewrite kAddmmFactors{"addmm_factors",
                                "A positive `alpha` joins the weights' scale, and `beta` the bias."};

/// For linear, whose weights have the outputs on axis 0, and for mm and addmm, which have them on axis 1.
TensorId lower_linear(Context& ctx) {
  const int channel_axis = ctx.node.op == "aten::linear" ? 0 : 1;
  const Argument given_bias = ctx.has("bias") ? ctx.argument("bias") : None{};
  const double alpha = ctx.has("alpha") ? *ctx.number("alpha") : 1;
  const double beta = ctx.has("beta") ? *ctx.number("beta") : 1;
  const Shape& input = ctx.shape_of(ctx.tensor("input"));
  const Shape& weights = ctx.shape_of(ctx.tensor("weight"));
  if (input.empty() || weights.size() != 2 || weights[1 - channel_axis] != input.back())
    return ctx.malformed(fmt::format("operands {} and {}", to_text(input), to_text(weights)));
  if (!is_usable_scale(alpha) || !std::isfinite(beta))
    return ctx.malformed(fmt::format("alpha {:g} and beta {:g}", alpha, beta));
  if (alpha != 1 || beta != 1) ctx.rewrite(kAddmmFactors);

  const TensorId x = ctx.exact(ctx.tensor("input"));
  std::optional<Layer> layer = layer_of(ctx, ctx.tensor("weight"), channel_axis);
  if (!layer) return ctx.stand_in();
  std::optional<std::vector<double>> bias = bias_of(ctx, given_bias, weights[channel_axis]);
  if (!bias) return ctx.stand_in();
  const bool per_channel = layer->scales.size() > 1;
  if (per_channel) ctx.rewrite(kPerChannelLinear);
  if (per_channel || std::holds_alternative<ValueId>(given_bias)) layer->bias = *std::move(bias);
  for (float& scale : layer->scales) scale *= static_cast<float>(alpha);
  for (double& term : layer->bias) term *= beta;
  return dense(ctx, x, input.size() - 1, *layer, ctx.out);
}

TensorId lower_bmm(Context& ctx) {
  const Shape& left = ctx.shape_of(ctx.input());
  const Shape& right = ctx.shape_of(ctx.tensor("mat2"));
  if (left.size() != 3 || right.size() != 3 || left[0] != right[0] || left[2] != right[1]) {
    return ctx.malformed(fmt::format("operands {} and {}", to_text(left), to_text(right)));
  }
  const TensorId a = ctx.exact(ctx.input());
  const TensorId b = ctx.exact(ctx.tensor("mat2"));
  if (a == b) ctx.refuse(kBmmDistinct, "one tensor twice");
  const double multiplier =
      static_cast<double>(ctx.parameters_of(a).scale) * ctx.parameters_of(b).scale / ctx.out.scale;
  if (const double peak = 0x1p14 * static_cast<double>(left[2]) * std::max(1.0, 2 * multiplier);
      peak >= 0x1p31) {
    ctx.refuse(kAccumulator, fmt::format("up to {:.3g}", peak), "2^31");
  }
  return ctx.add({Code::batch_matmul}, {a, b}, ctx.out);
}

}  // namespace

Family matrix_family() {
  // clang-format off
  return {"Matrix products", {
      {"addmm(Tensor bias, Tensor input, Tensor weight, Scalar beta, Scalar alpha)", lower_linear,
       "FULLY_CONNECTED", Scheme::none, "", {}, {&kPerChannelLinear, &kAddmmFactors}},
      {"mm(Tensor input, Tensor weight)", lower_linear, "FULLY_CONNECTED", Scheme::none, "", {},
       {&kPerChannelLinear}},
      {"linear(Tensor input, Tensor weight, Tensor? bias)", lower_linear, "FULLY_CONNECTED", Scheme::weighted,
       "", {}, {&kPerChannelLinear}},
      {"bmm(Tensor self, Tensor mat2)", lower_bmm, "BATCH_MATMUL", Scheme::free, "",
       {&npu::kBmmZeroPoints, &kBmmDistinct}}}};
  // clang-format on
}

}  // namespace neutrond::ops
