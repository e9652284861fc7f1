#include "compiler/ops/affine.h"

#include <algorithm>
#include <span>

#include "compiler/ops/build.h"
#include "compiler/ops/filter.h"

namespace neutrond::ops {
namespace {

/// The smallest scale that lets the weight be about 64 and the bias fit its 32 bits.
double weight_scale(double factor, double offset, Quantization in, Quantization out) {
  const double for_bias = std::abs(offset) / in.scale * 0x1p-29;
  // A factor of 0 still needs a scale, and one that is fine enough for the offset.
  const double least = out.scale / in.scale * 0x1p-20;
  return std::max({std::abs(factor) / 64, for_bias, least});
}

/// What must be known of x for the result to be within the node's slack.
Need need_behind(const Context& ctx, const Chain& chain) {
  const double low = std::clamp(ctx.out.lowest(), chain.bounds.low, chain.bounds.high);
  const double high = std::clamp(ctx.out.highest(), chain.bounds.low, chain.bounds.high);
  Need need{{0, 0}, INFINITY};
  for (size_t i = 0; i < chain.affine.factors.size(); ++i) {
    const double factor = chain.affine.factors[i];
    if (factor == 0) continue;
    for (const double end : {low, high}) {
      const double x = (end - chain.affine.offsets[i]) / factor;
      need.range = {std::min(need.range.low, x), std::max(need.range.high, x)};
    }
    need.tolerance = std::min(need.tolerance, ctx.slack / std::abs(factor));
  }
  return need;
}

}  // namespace

TensorId apply_affine(Context& ctx, TensorId x, const Affine& affine, Quantization out) {
  const Quantization in = ctx.parameters_of(x);
  const Shape shape = ctx.shape_of(x);
  const int64_t channels = std::ssize(affine.factors);
  std::vector<double> weights;
  std::vector<float> scales;
  for (int64_t i = 0; i < channels; ++i) {
    const double scale = std::min(weight_scale(affine.factors[i], affine.offsets[i], in, out), 0x1p100);
    weights.push_back(std::round(affine.factors[i] / scale));
    scales.push_back(static_cast<float>(scale));
    ctx.afford(kResolution, std::abs(weights.back() * scale - affine.factors[i]) * Range::of(in).magnitude(),
               out.scale / 4);
  }
  const Layer layer{Array::from_numbers(DType::i8, {channels, 1, 1, 1}, weights), scales, affine.offsets};
  if (!affine.axis)
    return ctx.add({.code = Code::rescale, .filter = filter_of(ctx, layer, in, out)}, {x}, out);

  const std::span sizes(shape);
  const Shape image = shape.size() == 4 && *affine.axis == 1
                          ? shape
                          : Shape{1, element_count(sizes.first(*affine.axis)), channels,
                                  element_count(sizes.subspan(*affine.axis + 1))};
  const Axes swap = image == shape && *affine.axis == 1 ? identity_order(4) : Axes{0, 2, 1, 3};
  x = ctx.permute(ctx.reshape(x, image), swap);
  x = convolve(ctx, Code::depthwise_conv_2d, x, layer, {}, out);
  return ctx.reshape(ctx.permute(x, swap), shape);
}

TensorId lower_chain(Context& ctx, const Chain& chain) {
  for (const Node* node : std::span(chain.nodes).subspan(1)) ctx.absorb(*node);
  const auto is_batch_norm = [](const Node* node) { return node->op.contains("batch_norm"); };
  ctx.rewrite(std::ranges::any_of(chain.nodes, is_batch_norm) ? kStandaloneBatchNorm : kScalarOperand);
  if (chain.affine.is_identity()) return ctx.clip(ctx.like_result(chain.source), chain.bounds);
  const TensorId x = ctx.within(chain.source, need_behind(ctx, chain));
  return ctx.clip(apply_affine(ctx, x, chain.affine, ctx.out), chain.bounds);
}

}  // namespace neutrond::ops
