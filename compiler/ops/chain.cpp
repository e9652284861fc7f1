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
std::optional<Affine> coefficients(const Site& site, const Node& node, size_t i) {
  if (const std::optional<double> number = number_at(node, i)) {
    return std::isfinite(*number) ? std::optional(Affine{{*number}}) : std::nullopt;
  }
  const Shape& shape = site.shape_of(tensor_at(node, i));
  const Shape& result = site.shape_of(node.outputs[0]);
  const auto is_sized = [](int64_t size) { return size != 1; };
  if (std::ranges::count_if(shape, is_sized) > 1 || broadcast_shape(shape, result) != result)
    return std::nullopt;
  std::optional<std::vector<double>> numbers = site.constant_numbers(tensor_at(node, i));
  if (!numbers) return std::nullopt;
  Affine affine{.factors = *std::move(numbers)};
  affine.offsets.resize(affine.factors.size());
  if (const auto sized = std::ranges::find_if(shape, is_sized); sized != shape.end()) {
    affine.axis = static_cast<int>(std::ssize(result) - (shape.end() - sized));
  }
  return affine;
}

std::optional<Link> arithmetic_link(const Site& site, const Node& node) {
  const bool is_product = node.op == "aten::mul" || node.op == "aten::div";
  // The result is weights[0] * first + weights[1] * second.
  const double alpha = is_product ? 1 : *number_at(node, 2);
  const std::array weights = node.op == "aten::rsub"
                                 ? std::array{-alpha, 1.0}
                                 : std::array{1.0, node.op == "aten::sub" ? -alpha : alpha};
  for (const size_t constant : {1, 0}) {
    const auto* variable = std::get_if<ValueId>(&node.arguments[1 - constant]);
    if (!variable || (constant == 0 && node.op == "aten::div")) continue;
    std::optional<Affine> affine = coefficients(site, node, constant);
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

std::optional<Link> batch_norm_link(const Site& site, const Node& node) {
  const Shape& shape = site.shape_of(node.outputs[0]);
  if (shape.size() < 2) return std::nullopt;
  // The weight, the bias, the mean and the variance.
  std::array<std::vector<double>, 4> terms;
  for (size_t i = 0; i < terms.size(); ++i) {
    if (is_none_at(node, i + 1)) continue;
    auto numbers = site.constant_numbers(tensor_at(node, i + 1));
    if (!numbers || std::ssize(*numbers) != shape[1]) return std::nullopt;
    terms[i] = *std::move(numbers);
  }
  terms[0].resize(shape[1], 1);
  terms[1].resize(shape[1], 0);
  Affine affine{terms[0], terms[1], shape[1] > 1 ? std::optional(1) : std::nullopt};
  for (int64_t i = 0; i < shape[1]; ++i) {
    affine.factors[i] /= std::sqrt(terms[3][i] + *number_at(node, 6));
    affine.offsets[i] -= affine.factors[i] * terms[2][i];
  }
  return Link{&node, tensor_at(node, 0), std::move(affine)};
}

std::optional<Link> link_to(const Site& site, ValueId result) {
  if (const Node* node = site.producer(result, "aten::relu", "T")) {
    return Link{.node = node, .source = tensor_at(*node, 0), .bounds = Range{.low = 0}};
  }
  for (const std::string_view op : {"aten::clamp", "aten::hardtanh"}) {
    if (const Node* node = site.producer(result, op, "Tmm")) {
      const double high = number_at(*node, 2).value_or(INFINITY);
      const double low = std::min(number_at(*node, 1).value_or(-INFINITY), high);
      return Link{.node = node, .source = tensor_at(*node, 0), .bounds = Range{low, high}};
    }
  }
  for (const std::string_view op : {"aten::add", "aten::sub", "aten::rsub"}) {
    if (const Node* node = site.producer(result, op, "Txn")) return arithmetic_link(site, *node);
  }
  for (const std::string_view op : {"aten::mul", "aten::div"}) {
    if (const Node* node = site.producer(result, op, "Tx")) return arithmetic_link(site, *node);
  }
  const Node* node = site.producer(result, "aten::_native_batch_norm_legit_no_training", "TttTTnn");
  return node ? batch_norm_link(site, *node) : std::nullopt;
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

Chain chain_to(const Site& site, ValueId result, std::optional<ValueId> stop) {
  constexpr size_t kMostLinks = 16;
  Chain chain{.source = result};
  while (chain.nodes.size() < kMostLinks && chain.source != stop) {
    const std::optional<Link> link = link_to(site, chain.source);
    if (!link || site.shape_of(link->source) != site.shape_of(result)) break;
    if (site.graph.type(link->source).dtype != DType::f32 || !extend(chain, *link)) break;
    chain.source = link->source;
    chain.nodes.push_back(link->node);
  }
  return chain;
}

}  // namespace neutrond::ops
