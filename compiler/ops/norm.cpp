#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

constexpr Rule kNormRanges{
    "norm.ranges",
    "A norm divides by each row's spread, which may be any fraction of a step. Its error in int8 has no "
    "bound without the ranges that calibration finds inside it.",
    "Let neutrond.quantize rewrite the norm, as it does unless the norm is excluded or rewrites are off."};

TensorId refuse_norm(Context& ctx) {
  ctx.refuse(kNormRanges, "a norm in float");
  return ctx.stand_in();
}

}  // namespace

Family norm_family() {
  const auto refused = [](const Schema& schema) {
    return Operator{schema, refuse_norm, "The quantizer's rewrite `norm`", Scheme::none, "", {&kNormRanges}};
  };
  return {"Norms",
          {refused("native_layer_norm(Tensor input, int[] shape, Tensor? weight, Tensor? bias, Scalar eps)"),
           refused("native_group_norm(Tensor input, Tensor? weight, Tensor? bias, int n, int c, int area, "
                   "int groups, Scalar eps)"),
           refused("_native_batch_norm_legit(Tensor input, Tensor? weight, Tensor? bias, bool training, "
                   "Scalar momentum, Scalar eps)")}};
}

}  // namespace neutrond::ops
