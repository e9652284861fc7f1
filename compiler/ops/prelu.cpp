#include <algorithm>

#include "compiler/ops/affine.h"
#include "compiler/ops/build.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

constexpr Rule kOnlyPrelu{
    "where.prelu", "`where` runs on the NPU only in a decomposed activation, such as PReLU or softplus.",
    "Express the choice with maximum, minimum or clamp."};
constexpr Rewrite kPreluBySigns{
    "prelu_by_signs",
    "A PReLU that is large, or has float slopes, is the sum of its positive and negative parts."};

/// `axis` is the one along which the slopes vary, if they do.
TensorId prelu(Context& ctx, ValueId source, ValueId slopes, std::optional<int> axis) {
  const std::optional<std::vector<double>> numbers = ctx.constant_numbers(slopes);
  if (!numbers) return ctx.malformed("computed slopes");
  if (ctx.shape_of(source) != ctx.shape || ctx.shape.empty()) return ctx.malformed("a broadcast input");
  const TensorId x = ctx.exact(source);
  const Quantization in = ctx.parameters_of(x);
  check_ratio(ctx, in.scale * std::max(1.0, ctx.range_of(slopes).magnitude()), ctx.out);

  const int64_t elements = element_count(ctx.shape);
  const bool has_int8_slopes = ctx.is_exact(slopes);
  if (has_int8_slopes && ctx.shape.size() <= 4 &&
      (elements <= ctx.target.max_prelu_elements || !ctx.may_rewrite())) {
    const int innermost = axis.value_or(ctx.shape.size() == 4 ? 1 : static_cast<int>(ctx.shape.size()) - 1);
    Shape along(ctx.shape.size(), 1);
    along[innermost] = std::ssize(*numbers);
    const TensorId alpha = ctx.reshape(ctx.exact(slopes), along);
    return ctx.add({Code::prelu, {innermost}}, {x, alpha}, ctx.out);
  }

  // One of the two parts is exactly zero in each element, so the sum adds no rounding.
  ctx.rewrite(kPreluBySigns);
  const TensorId positive = apply_affine(ctx, ctx.clip(x, {.low = 0}), {}, ctx.out);
  const TensorId negative = apply_affine(ctx, ctx.clip(x, {.high = 0}),
                                         {*numbers, std::vector<double>(numbers->size()), axis}, ctx.out);
  return ctx.add({Code::add}, {positive, negative}, ctx.out);
}

TensorId lower_prelu(Context& ctx) {
  const int64_t count = ctx.graph.type(ctx.tensor("weight")).elements();
  if (count > 1 && (ctx.shape.size() < 2 || ctx.shape[1] != count)) {
    return ctx.malformed(fmt::format("{} slopes for {}", count, to_text(ctx.shape)));
  }
  return prelu(ctx, ctx.input(), ctx.tensor("weight"), count > 1 ? std::optional(1) : std::nullopt);
}

/// where(x > 0, x, slopes * x)
TensorId lower_where(Context& ctx) {
  const ValueId x = ctx.tensor("self");
  const auto test = ctx.producer(ctx.tensor("condition"), "gt(Tensor self, Scalar other)");
  const auto product = ctx.producer(ctx.tensor("other"), "mul(Tensor self, Tensor other)");
  if (test && product && test->input() == x && test->number("other") == 0) {
    const Chain scaling = chain_to(ctx, ctx.tensor("other"), x);
    if (scaling.source == x && scaling.nodes.size() == 1) {
      ctx.absorb(test->node);
      ctx.absorb(product->node);
      return prelu(ctx, x, product->tensor(product->input() == x ? "other" : "self"), scaling.affine.axis);
    }
  }
  ctx.refuse(kOnlyPrelu, "another condition");
  return ctx.stand_in();
}

}  // namespace

Family prelu_family() {
  // clang-format off
  return {"PReLU", {
      {"prelu(Tensor self, Tensor weight)", lower_prelu, "PRELU", Scheme::free, "", {&npu::kPreluSize},
       {&kPreluBySigns}},
      {"where(Tensor condition, Tensor self, Tensor other)", lower_where, "PRELU, with its `gt` and `mul`",
       Scheme::none, "", {&kOnlyPrelu, &npu::kPreluSize}, {&kPreluBySigns}}}};
  // clang-format on
}

}  // namespace neutrond::ops
