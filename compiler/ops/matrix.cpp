#include "compiler/ops/build.h"
#include "compiler/ops/filter.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

constexpr Rule kBmmZeroPoints{.id = "bmm.zero_point",
                              .demand = "Both operands of a bmm must have zero point 0.",
                              .remedy = "Quantize the operands symmetrically.",
                              .is_numeric = true};
constexpr Rule kBmmDistinct{.id = "bmm.distinct",
                            .demand = "The operands of a bmm must be two tensors.",
                            .remedy = "Quantize the two uses with different scales."};
constexpr Rewrite kPerChannelLinear{"per_channel_linear",
                                    "A linear layer with a scale for each output is a 1x1 convolution."};
constexpr Rewrite kAddmmFactors{"addmm_factors",
                                "A positive `alpha` joins the weights' scale, and `beta` the bias."};

struct Product {
  ValueId input;
  ValueId weights;
  int channel_axis;  // Of the weights.
  Argument bias;
  double alpha = 1;
  double beta = 1;
};

TensorId linear(Site& site, const Product& product) {
  const Shape& input = site.shape_of(product.input);
  const Shape& weights = site.shape_of(product.weights);
  if (input.empty() || weights.size() != 2 || weights[1 - product.channel_axis] != input.back()) {
    return site.malformed(fmt::format("operands {} and {}", to_text(input), to_text(weights)));
  }
  if (!is_usable_scale(product.alpha) || !std::isfinite(product.beta)) {
    return site.malformed(fmt::format("alpha {:g} and beta {:g}", product.alpha, product.beta));
  }
  if (product.alpha != 1 || product.beta != 1) site.rewrite(kAddmmFactors);

  const TensorId x = site.exact(product.input);
  std::optional<Layer> layer = layer_of(site, product.weights, product.channel_axis);
  if (!layer) return site.stand_in();
  std::optional<std::vector<double>> bias = bias_of(site, product.bias, weights[product.channel_axis]);
  if (!bias) return site.stand_in();
  const bool per_channel = layer->scales.size() > 1;
  if (per_channel) {
    site.rewrite(kPerChannelLinear);
    site.at_most(kFilterVolume, static_cast<double>(round_up(input.back(), site.target.macs)));
  }
  if (per_channel || std::holds_alternative<ValueId>(product.bias)) layer->bias = *std::move(bias);
  for (float& scale : layer->scales) scale *= static_cast<float>(product.alpha);
  for (double& term : layer->bias) term *= product.beta;
  return dense(site, x, input.size() - 1, *layer, site.out);
}

TensorId lower_addmm(Site& site) {
  return linear(site, {site.argument(1), site.argument(2), 1, site.node.arguments[0],
                       *number_at(site.node, 4), *number_at(site.node, 3)});
}

TensorId lower_mm(Site& site) { return linear(site, {site.argument(0), site.argument(1), 1}); }

TensorId lower_linear(Site& site) {
  return linear(site, {site.argument(0), site.argument(1), 0, site.node.arguments[2]});
}

TensorId lower_bmm(Site& site) {
  const Shape& left = site.shape_of(site.argument(0));
  const Shape& right = site.shape_of(site.argument(1));
  if (left.size() != 3 || right.size() != 3 || left[0] != right[0] || left[2] != right[1]) {
    return site.malformed(fmt::format("operands {} and {}", to_text(left), to_text(right)));
  }
  const TensorId a = site.exact(site.argument(0));
  const TensorId b = site.exact(site.argument(1));
  if (a == b) site.refuse(kBmmDistinct, "one tensor twice");
  for (const TensorId operand : {a, b}) {
    const int32_t zero_point = site.parameters_of(operand).zero_point;
    if (zero_point != 0) site.refuse(kBmmZeroPoints, std::to_string(zero_point), "0");
  }
  const double multiplier =
      static_cast<double>(site.parameters_of(a).scale) * site.parameters_of(b).scale / site.out.scale;
  if (const double peak = 0x1p14 * static_cast<double>(left[2]) * std::max(1.0, 2 * multiplier);
      peak >= 0x1p31) {
    site.refuse(kAccumulator, fmt::format("up to {:.3g}", peak), "2^31");
  }
  return site.add(litert::BatchMatMul{}, {a, b}, {left[0], left[1], right[2]}, site.out);
}

}  // namespace

Family matrix_family() {
  return {"Matrix products",
          {{"aten::addmm", "TTTnn", lower_addmm, "FULLY_CONNECTED"},
           {"aten::mm", "TT", lower_mm, "FULLY_CONNECTED"},
           {"aten::linear", "TTt", lower_linear, "FULLY_CONNECTED"},
           {"aten::bmm", "TT", lower_bmm, "BATCH_MATMUL"}},
          {&kBmmZeroPoints, &kBmmDistinct},
          {&kPerChannelLinear, &kAddmmFactors}};
}

}  // namespace neutrond::ops
