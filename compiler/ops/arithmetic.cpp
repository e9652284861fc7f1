#include <algorithm>

#include "compiler/ops/affine.h"
#include "compiler/ops/build.h"
#include "compiler/ops/gates.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

constexpr Rule kConstantDivisor{.id = "div.constant",
                                .demand = "A divisor must be a constant without zeros.",
                                .remedy = "Multiply by a reciprocal that is computed outside the model."};
constexpr Rule kConstantStatistics{.id = "batch_norm.constant",
                                   .demand = "A batch norm's parameters must be finite constants.",
                                   .remedy = "Export the model in evaluation mode."};
constexpr Rewrite kAlpha{"alpha", "An operand's `alpha` joins its scale."};
constexpr Rewrite kDivision{"division",
                            "A division by a constant tensor is a multiplication by its reciprocal."};

/// Whether a tensor is a constant that holds nothing but one real number.
bool is_all(const Site& site, TensorId x, double number) {
  const litert::Tensor& tensor = site.tensor(x);
  return tensor.constant && std::ranges::all_of(tensor.constant->numbers(), [&](double stored) {
           return static_cast<float>(tensor.quantization.real(static_cast<int>(stored))) == number;
         });
}

/// The operand that comes through unchanged, as in x + 0 and 1 * x.
std::optional<TensorId> unchanged_operand(const Site& site, Code code, TensorId a, TensorId b) {
  if (code != Code::add && code != Code::sub && code != Code::mul) return std::nullopt;
  const double neutral = code == Code::mul ? 1 : 0;
  if (site.shape_of(a) == site.shape && is_all(site, b, neutral)) return a;
  if (code != Code::sub && site.shape_of(b) == site.shape && is_all(site, a, neutral)) return b;
  return std::nullopt;
}

/// The real numbers that a tensor can hold.
Range span_of(const Site& site, TensorId x) {
  const litert::Tensor& tensor = site.tensor(x);
  if (!tensor.constant) return Range::of(tensor.quantization);
  const auto [low, high] = std::ranges::minmax(tensor.constant->numbers());
  return {tensor.quantization.real(static_cast<int>(low)), tensor.quantization.real(static_cast<int>(high))};
}

TensorId binary(Site& site, Code code, TensorId a, TensorId b) {
  if (broadcast_shape(site.shape_of(a), site.shape_of(b)) != site.shape) {
    return site.malformed(
        fmt::format("operands {} and {}", to_text(site.shape_of(a)), to_text(site.shape_of(b))));
  }
  a = with_rank(site, a, site.shape.size());
  b = with_rank(site, b, site.shape.size());
  if (site.shape_of(a) != site.shape && site.shape_of(b) != site.shape) {
    // The NPU broadcasts one side only. Copies of a constant would fill the flash.
    TensorId& copied = site.tensor(a).constant ? b : a;
    copied = expand(site, copied, site.shape);
  }
  // The converter optimises such an operator away, even if it changes the parameters.
  const std::optional<TensorId> unchanged = unchanged_operand(site, code, a, b);
  if (unchanged && (site.may_rewrite() || site.parameters_of(*unchanged) == site.out)) {
    return requantize(site, *unchanged, site.out);
  }
  return site.add(litert::Pointwise{.code = code, .is_idle = unchanged.has_value()}, {a, b}, site.shape,
                  site.out);
}

/// The same stored numbers, meaning `factor` times as much.
TensorId magnify(Site& site, TensorId x, double factor) {
  if (factor == 1) return x;
  site.rewrite(kAlpha);
  const litert::Tensor source = site.tensor(x);
  const double scale = source.quantization.scale * factor;
  if (!is_usable_scale(scale)) {
    site.refuse(kWellFormed, fmt::format("alpha {:g}", factor));
    return x;
  }
  const Quantization parameters{static_cast<float>(scale), source.quantization.zero_point};
  if (source.constant) return site.add_constant(*source.constant, parameters);
  return apply_affine(site, x, {.factors = {factor}}, parameters);
}

Range times(Range range, double factor) {
  return factor > 0 ? Range{range.low * factor, range.high * factor}
                    : Range{range.high * factor, range.low * factor};
}

/// The slack that each of two operands may use.
double share_of_slack(const Site& site, ValueId a, ValueId b) {
  return site.is_exact(a) || site.is_exact(b) ? site.slack : site.slack / 2;
}

/// A node with a constant operand that is not already an int8 tensor, as part of a chain.
std::optional<TensorId> lower_with_constant(Site& site) {
  if (std::optional<TensorId> gated = lower_gated(site)) return gated;
  const bool is_plain = !number_at(site.node, 1) && site.node.op != "aten::div" &&
                        site.is_exact(site.argument(0)) && site.is_exact(site.argument(1));
  if (is_plain) return std::nullopt;
  const Chain chain = chain_to(site, site.result);
  if (!chain.nodes.empty()) return lower_chain(site, chain);
  if (const auto number = number_at(site.node, 1))
    return site.malformed(fmt::format("the operand {:g}", *number));
  return std::nullopt;
}

TensorId lower_sum(Site& site) {
  if (const std::optional<TensorId> chain = lower_with_constant(site)) return *chain;
  const bool is_reversed = site.node.op == "aten::rsub";
  const ValueId a = site.argument(is_reversed ? 1 : 0);
  const ValueId b = site.argument(is_reversed ? 0 : 1);
  const double weight = *number_at(site.node, 2) * (site.node.op == "aten::add" ? 1 : -1);
  if (weight == 0 || !std::isfinite(weight))
    return site.malformed(fmt::format("alpha {:g}", std::abs(weight)));

  // Beyond the result's range less the other term's, a term only saturates the result.
  const auto remainder = [&](Range other) {
    return Range{site.out.lowest() - other.high, site.out.highest() - other.low};
  };
  const double tolerance = share_of_slack(site, a, b);
  const TensorId first = site.within(a, {remainder(times(site.range_of(b), weight)), tolerance});
  TensorId second =
      site.within(b, {times(remainder(site.range_of(a)), 1 / weight), tolerance / std::abs(weight)});
  second = magnify(site, second, std::abs(weight));
  check_ratio(site, std::max(site.parameters_of(first).scale, site.parameters_of(second).scale), site.out);
  const Range left = span_of(site, first);
  const Range right = times(span_of(site, second), weight > 0 ? 1 : -1);
  check_overshoot(site, Range{left.low + right.low, left.high + right.high}.magnitude());
  return binary(site, weight > 0 ? Code::add : Code::sub, first, second);
}

TensorId multiply(Site& site, TensorId a, TensorId b) {
  check_ratio(site, static_cast<double>(site.parameters_of(a).scale) * site.parameters_of(b).scale, site.out);
  check_overshoot(site, span_of(site, a).magnitude() * span_of(site, b).magnitude());
  return binary(site, Code::mul, a, b);
}

TensorId lower_mul(Site& site) {
  if (const std::optional<TensorId> chain = lower_with_constant(site)) return *chain;
  const ValueId a = site.argument(0);
  const ValueId b = site.argument(1);
  const double tolerance = share_of_slack(site, a, b);
  const TensorId first = site.within(a, {.tolerance = tolerance / site.range_of(b).magnitude()});
  const TensorId second = site.within(b, {.tolerance = tolerance / site.range_of(a).magnitude()});
  return multiply(site, first, second);
}

TensorId lower_div(Site& site) {
  if (const std::optional<TensorId> chain = lower_with_constant(site)) return *chain;
  const TensorId dividend = site.exact(site.argument(0));
  std::optional<std::vector<double>> numbers = site.constant_numbers(site.argument(1));
  if (!numbers || std::ranges::count(*numbers, 0) > 0) {
    site.refuse(kConstantDivisor, numbers ? "a zero" : "a computed divisor");
    return site.stand_in();
  }
  site.rewrite(kDivision);
  for (double& number : *numbers) number = 1 / number;
  const double tolerance = site.slack / Range::of(site.parameters_of(dividend)).magnitude();
  return multiply(site, dividend, site.approximate(*numbers, site.shape_of(site.argument(1)), tolerance));
}

TensorId lower_extremum(Site& site) {
  // The converter fails on several broadcasts of these two operators, so they get none but a scalar's.
  const auto operand = [&](size_t i) {
    const TensorId x = with_rank(site, site.like_result(site.argument(i)), site.shape.size());
    const bool is_scalar = site.tensor(x).constant && element_count(site.shape_of(x)) == 1;
    const bool broadcasts = broadcast_shape(site.shape_of(x), site.shape) == site.shape;
    return is_scalar || !broadcasts ? x : expand(site, x, site.shape);
  };
  const TensorId a = operand(0);
  const TensorId b = operand(1);
  return binary(site, site.node.op == "aten::maximum" ? Code::maximum : Code::minimum, a, b);
}

TensorId lower_neg(Site& site) {
  const TensorId x = site.within(site.argument(0), {times(Range::of(site.out), -1), site.slack});
  const Quantization in = site.parameters_of(x);
  check_overshoot(site, Range::of(in).magnitude());
  const TensorId zero = site.add_constant(Array::of(DType::i8, {}, std::vector{in.quantize(0)}), in);
  return binary(site, Code::sub, zero, x);
}

TensorId lower_batch_norm(Site& site) {
  const Chain chain = chain_to(site, site.result);
  if (!chain.nodes.empty()) return lower_chain(site, chain);
  site.refuse(kConstantStatistics, "computed or infinite parameters");
  return site.stand_in();
}

}  // namespace

Family arithmetic_family() {
  return {"Arithmetic",
          {{"aten::add", "Txn", lower_sum, "ADD"},
           {"aten::sub", "Txn", lower_sum, "SUB"},
           {"aten::rsub", "Txn", lower_sum, "SUB"},
           {"aten::mul", "Tx", lower_mul, "MUL"},
           {"aten::div", "Tx", lower_div, "DEPTHWISE_CONV_2D or MUL"},
           {"aten::neg", "T", lower_neg, "SUB"},
           {"aten::maximum", "TT", lower_extremum, "MAXIMUM"},
           {"aten::minimum", "TT", lower_extremum, "MINIMUM"},
           {"aten::_native_batch_norm_legit_no_training", "TttTTnn", lower_batch_norm, "DEPTHWISE_CONV_2D"}},
          {&kConstantDivisor, &kConstantStatistics},
          {&kScalarOperand, &kAlpha, &kDivision, &kBatchNorm}};
}

}  // namespace neutrond::ops
