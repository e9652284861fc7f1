#include <algorithm>
#include <array>
#include <utility>

#include "compiler/ops/affine.h"

// Recognises runs of elementwise nodes with constant operands.
namespace neutrond::ops {
namespace {

/// One node, as clamp(affine(source), bounds). It uses the bounds or the affine, never both.
struct Link {
  const Node* node = nullptr;
  ValueId source{};
  Affine affine;
  std::optional<Range> bounds;
};

/// A number, or a constant that varies along at most one axis of the result, as an affine's factors.
std::optional<Affine> coefficients(const Context& ctx, const Node& node, const Argument& operand) {
  if (const std::optional<double> number = number_in(operand)) {
    return std::isfinite(*number) ? std::optional(Affine{{*number}}) : std::nullopt;
  }
  const Shape& shape = ctx.shape_of(std::get<ValueId>(operand));
  const Shape& result = ctx.shape_of(node.outputs[0]);
  const auto is_sized = [](int64_t size) { return size != 1; };
  if (std::ranges::count_if(shape, is_sized) > 1 || broadcast_shape(shape, result) != result)
    return std::nullopt;
  std::optional<std::vector<double>> numbers = ctx.constant_numbers(std::get<ValueId>(operand));
  if (!numbers) return std::nullopt;
  Affine affine{.factors = *std::move(numbers)};
  affine.offsets.resize(affine.factors.size());
  if (const auto sized = std::ranges::find_if(shape, is_sized); sized != shape.end()) {
    affine.axis = static_cast<int>(std::ssize(result) - (shape.end() - sized));
  }
  return affine;
}

std::optional<Link> arithmetic_link(const Context& ctx, const Call& call) {
  const Node& node = call.node;
  const bool is_product = node.op == "aten::mul" || node.op == "aten::div";
  // The result is weights[0] * first + weights[1] * second.
  const double alpha = is_product ? 1 : *call.number("alpha");
  const std::array weights = node.op == "aten::rsub"
                                 ? std::array{-alpha, 1.0}
                                 : std::array{1.0, node.op == "aten::sub" ? -alpha : alpha};
  for (const size_t constant : {1, 0}) {
    const auto* variable = std::get_if<ValueId>(&node.arguments[1 - constant]);
    if (!variable || (constant == 0 && node.op == "aten::div")) continue;
    std::optional<Affine> affine = coefficients(ctx, node, node.arguments[constant]);
    if (!affine) continue;
    for (size_t i = 0; i < affine->factors.size(); ++i) {
      double& factor = affine->factors[i];
      if (!is_product) affine->offsets[i] = weights[constant] * std::exchange(factor, weights[1 - constant]);
      if (node.op == "aten::div") factor = 1 / factor;
    }
    return Link{&node, *variable, *std::move(affine)};
  }
  return std::nullopt;
}

std::optional<Link> batch_norm_link(const Context& ctx, const Call& call) {
  const Shape& shape = ctx.shape_of(call.node.outputs[0]);
  if (shape.size() < 2) return std::nullopt;
  constexpr std::array kNames = {"weight", "bias", "mean", "var"};
  std::array<std::vector<double>, 4> terms;
  for (size_t i = 0; i < terms.size(); ++i) {
    if (call.is_none(kNames[i])) continue;
    auto numbers = ctx.constant_numbers(call.tensor(kNames[i]));
    if (!numbers || std::ssize(*numbers) != shape[1]) return std::nullopt;
    terms[i] = *std::move(numbers);
  }
  terms[0].resize(shape[1], 1);
  terms[1].resize(shape[1], 0);
  Affine affine{terms[0], terms[1], shape[1] > 1 ? std::optional(1) : std::nullopt};
  for (int64_t i = 0; i < shape[1]; ++i) {
    affine.factors[i] /= std::sqrt(terms[3][i] + *call.number("eps"));
    affine.offsets[i] -= affine.factors[i] * terms[2][i];
  }
  return Link{&call.node, call.input(), std::move(affine)};
}

std::optional<Link> link_to(const Context& ctx, ValueId result) {
  if (const auto call = ctx.producer(result, "relu(Tensor self)"))
    return Link{&call->node, call->input(), {}, Range{.low = 0}};
  if (const auto call = ctx.producer(result, "clamp|hardtanh(Tensor self, Scalar? min, Scalar? max)")) {
    const double high = call->number("max").value_or(INFINITY);
    return Link{
        &call->node, call->input(), {}, Range{std::min(call->number("min").value_or(-INFINITY), high), high}};
  }
  if (const auto call = ctx.producer(result, "add|sub|rsub(Tensor self, Operand other, Scalar alpha)"))
    return arithmetic_link(ctx, *call);
  if (const auto call = ctx.producer(result, "mul|div(Tensor self, Operand other)"))
    return arithmetic_link(ctx, *call);
  const auto call = ctx.producer(result, kBatchNorm);
  return call ? batch_norm_link(ctx, *call) : std::nullopt;
}

/// outer(inner(x)). Nothing, if they vary along different axes or give no finite numbers.
std::optional<Affine> compose(const Affine& outer, const Affine& inner) {
  if (outer.axis && inner.axis && outer.axis != inner.axis) return std::nullopt;
  Affine result = inner.axis ? inner : outer;
  for (size_t i = 0; i < result.factors.size(); ++i) {
    const size_t o = outer.axis ? i : 0;
    const size_t n = inner.axis ? i : 0;
    result.factors[i] = outer.factors[o] * inner.factors[n];
    result.offsets[i] = outer.factors[o] * inner.offsets[n] + outer.offsets[o];
    if (!std::isfinite(result.factors[i]) || !std::isfinite(result.offsets[i])) return std::nullopt;
  }
  return result;
}

bool extend(Chain& chain, const Link& link) {
  if (!link.bounds) {
    std::optional<Affine> composed = compose(chain.affine, link.affine);
    if (!composed) return false;
    chain.affine = *std::move(composed);
    return true;
  }
  const double factor = chain.affine.factors[0];
  if (chain.affine.axis || factor == 0) return false;
  const auto outside = [&](double bound) {
    return std::clamp(factor * bound + chain.affine.offsets[0], chain.bounds.low, chain.bounds.high);
  };
  const double first = outside(link.bounds->low);
  const double second = outside(link.bounds->high);
  chain.bounds = {std::min(first, second), std::max(first, second)};
  return true;
}

}  // namespace

Chain chain_to(const Context& ctx, ValueId result, std::optional<ValueId> stop) {
  constexpr size_t kMostLinks = 16;
  Chain chain{.source = result};
  while (chain.nodes.size() < kMostLinks && chain.source != stop) {
    const std::optional<Link> link = link_to(ctx, chain.source);
    if (!link || ctx.shape_of(link->source) != ctx.shape_of(result)) break;
    if (ctx.graph.type(link->source).dtype != DType::f32 || !extend(chain, *link)) break;
    chain.source = link->source;
    chain.nodes.push_back(link->node);
  }
  return chain;
}

}  // namespace neutrond::ops
