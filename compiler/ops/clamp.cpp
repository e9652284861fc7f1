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

TensorId lower_clamp(Site& site) {
  const Chain chain = chain_to(site, site.result);
  if (chain.nodes.empty()) return site.malformed("an operand that is not float32 of the result's shape");
  if (!chain.affine.is_identity() && site.may_rewrite()) return lower_chain(site, chain);

  const ValueId source = site.argument(0);
  const Range bounds = chain_to(site, site.result, source).bounds;
  const std::optional<Code> code = relu_form(bounds);
  if (!code) return clip(site, site.like_result(source), bounds);

  // These operators change the parameters on the way.
  const TensorId x = site.is_exact(source) ? site.exact(source) : site.like_result(source);
  const Quantization in = site.parameters_of(x);
  if (in == site.out && !cuts_into(bounds, in)) return x;
  // The converter drops a ReLU that clips nothing, and fails on one that clips everything.
  const bool is_idle = !cuts_into(bounds, in) || in.quantize(bounds.low) == 127;
  if (is_idle && site.may_rewrite()) return clip(site, requantize(site, x, site.out), bounds);
  check_ratio(site, in.scale, site.out);
  // LiteRT converts a bound to an int without saturating it.
  if (*code != Code::relu) check_ratio(site, 0x1p-10, site.out);
  return site.add(litert::Pointwise{.code = *code, .is_idle = is_idle}, {x}, site.shape, site.out);
}

TensorId lower_hard_sigmoid(Site& site) {
  return lower_chain(site, {site.argument(0), {{1.0 / 6}, {0.5}}, {0, 1}, {&site.node}});
}

}  // namespace

Family clamp_family() {
  constexpr std::string_view kEitherForm =
      "RELU, RELU6, RELU_0_TO_1 or RELU_N1_TO_1; else MINIMUM and MAXIMUM";
  return {"Clamps",
          {{.op = "aten::relu", .signature = "T", .lower = lower_clamp, .becomes = "RELU", .selects = true},
           {"aten::clamp", "Tmm", lower_clamp, kEitherForm},
           {"aten::hardtanh", "Tnn", lower_clamp, kEitherForm},
           {"aten::hardsigmoid", "T", lower_hard_sigmoid, "DEPTHWISE_CONV_2D, also when decomposed"}}};
}

}  // namespace neutrond::ops
