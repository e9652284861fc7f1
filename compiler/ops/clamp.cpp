#include <array>

#include "compiler/ops/affine.h"
#include "compiler/ops/build.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

struct ReluForm {
  Range bounds;
  Code code;
};

constexpr auto kReluForms = std::to_array<ReluForm>({{{0, INFINITY}, Code::relu},
                                                     {{0, 6}, Code::relu6},
                                                     {{0, 1}, Code::relu_0_to_1},
                                                     {{-1, 1}, Code::relu_n1_to_1}});

std::optional<Code> relu_form(Range bounds) {
  for (const ReluForm& form : kReluForms) {
    if (form.bounds.low == bounds.low && form.bounds.high == bounds.high) return form.code;
  }
  return std::nullopt;
}

bool cuts_into(Range bounds, Quantization parameters) {
  return parameters.quantize(bounds.low) > -128 || parameters.quantize(bounds.high) < 127;
}

TensorId lower_clamp(Context& ctx) {
  const Chain chain = chain_to(ctx, ctx.result);
  if (chain.nodes.empty()) return ctx.malformed("an operand that is not float32 of the result's shape");
  if (!chain.affine.is_identity() && ctx.may_rewrite()) return lower_chain(ctx, chain);

  const ValueId source = ctx.input();
  const Range bounds = chain_to(ctx, ctx.result, source).bounds;
  const std::optional<Code> code = relu_form(bounds);
  if (!code) return ctx.clip(ctx.like_result(source), bounds);

  // These operators change the parameters on the way.
  const TensorId x = ctx.is_exact(source) ? ctx.exact(source) : ctx.like_result(source);
  const Quantization in = ctx.parameters_of(x);
  if (in == ctx.out && !cuts_into(bounds, in)) return x;
  // The converter drops a ReLU that clips nothing, and fails on one that clips everything.
  const bool is_idle = !cuts_into(bounds, in) || in.quantize(bounds.low) == 127;
  if (is_idle && ctx.may_rewrite()) return ctx.clip(requantize(ctx, x, ctx.out), bounds);
  check_ratio(ctx, in.scale, ctx.out);
  // LiteRT converts a bound to an int without saturating it.
  if (*code != Code::relu) check_ratio(ctx, 0x1p-10, ctx.out);
  return ctx.add({.code = *code, .is_idle = is_idle}, {x}, ctx.out);
}

TensorId lower_hard_sigmoid(Context& ctx) {
  return lower_chain(ctx, {ctx.input(), {{1.0 / 6}, {0.5}}, {0, 1}, {&ctx.node}});
}

}  // namespace

Family clamp_family() {
  constexpr std::string_view kEitherForm =
      "RELU, RELU6, RELU_0_TO_1 or RELU_N1_TO_1; else MINIMUM and MAXIMUM";
  // clang-format off
  return {"Clamps", {
      {"relu(Tensor self)", lower_clamp, "RELU", Scheme::selection, "", {}, {}, {.selects = true}},
      {"clamp(Tensor self, Scalar? min, Scalar? max)", lower_clamp, kEitherForm, Scheme::selection,
       "clamp clamp_max clamp_min clip"},
      {"hardtanh(Tensor self, Scalar min, Scalar max)", lower_clamp, kEitherForm, Scheme::selection,
       "hardtanh relu6"},
      {"hardsigmoid(Tensor self)", lower_hard_sigmoid, "DEPTHWISE_CONV_2D, also when decomposed",
       Scheme::free, "", {}, {&kScalarOperand}, {.bounds = {0, 1}}}}};
  // clang-format on
}

}  // namespace neutrond::ops
