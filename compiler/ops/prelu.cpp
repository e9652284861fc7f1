#include <algorithm>

#include "compiler/ops/affine.h"
#include "compiler/ops/build.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

constexpr Rule kOnlyPrelu{.id = "where.prelu",
                          .demand = "`where` runs on the NPU only as the end of a decomposed PReLU.",
                          .remedy = "Express the choice with maximum, minimum or clamp."};
constexpr Rule kPreluSize{.id = "prelu.defect",
                          .demand = "PRELU gives wrong values on large tensors (NXP's ticket AIR-14737).",
                          .remedy = "Turn rewrites on, or use leaky_relu.",
                          .limit = &Target::max_prelu_elements,
                          .sdks = "3.1.3, 3.2"};
constexpr Rewrite kPreluBySigns{
    "prelu_by_signs",
    "A PReLU that is large, or has float slopes, is the sum of its positive and negative parts."};

/// `axis` is the one along which the slopes vary, if they do.
TensorId prelu(Site& site, ValueId source, ValueId slopes, std::optional<int> axis) {
  const std::optional<std::vector<double>> numbers = site.constant_numbers(slopes);
  if (!numbers) return site.malformed("computed slopes");
  if (site.shape_of(source) != site.shape || site.shape.empty()) return site.malformed("a broadcast input");
  const TensorId x = site.exact(source);
  const Quantization in = site.parameters_of(x);
  check_ratio(site, in.scale * std::max(1.0, site.range_of(slopes).magnitude()), site.out);

  const int64_t elements = element_count(site.shape);
  const bool has_int8_slopes = site.is_exact(slopes);
  if (has_int8_slopes && site.shape.size() <= 4 &&
      (elements <= site.target.max_prelu_elements || !site.may_rewrite())) {
    site.at_most(kPreluSize, static_cast<double>(elements));
    const int innermost = axis.value_or(site.shape.size() == 4 ? 1 : static_cast<int>(site.shape.size()) - 1);
    Shape along(site.shape.size(), 1);
    along[innermost] = std::ssize(*numbers);
    const TensorId alpha = reshape(site, site.exact(slopes), along);
    return site.add(litert::AlongAxis{Code::prelu, innermost}, {x, alpha}, site.shape, site.out);
  }

  // One of the two parts is exactly zero in each element, so the sum adds no rounding.
  site.rewrite(kPreluBySigns);
  const TensorId positive = apply_affine(site, clip(site, x, {.low = 0}), {}, site.out);
  const TensorId negative = apply_affine(site, clip(site, x, {.high = 0}),
                                         {*numbers, std::vector<double>(numbers->size()), axis}, site.out);
  return site.add(litert::Pointwise{Code::add}, {positive, negative}, site.shape, site.out);
}

TensorId lower_prelu(Site& site) {
  const int64_t count = site.graph.type(site.argument(1)).elements();
  if (count > 1 && (site.shape.size() < 2 || site.shape[1] != count)) {
    return site.malformed(fmt::format("{} slopes for {}", count, to_text(site.shape)));
  }
  return prelu(site, site.argument(0), site.argument(1), count > 1 ? std::optional(1) : std::nullopt);
}

/// where(x > 0, x, slopes * x)
TensorId lower_where(Site& site) {
  const ValueId x = site.argument(1);
  const Node* test = site.producer(site.argument(0), "aten::gt", "Tn");
  const Node* product = site.producer(site.argument(2), "aten::mul", "TT");
  if (test && product && tensor_at(*test, 0) == x && number_at(*test, 1) == 0) {
    const Chain scaling = chain_to(site, site.argument(2), x);
    if (scaling.source == x && scaling.nodes.size() == 1) {
      site.absorb(*test);
      site.absorb(*product);
      return prelu(site, x, tensor_at(*product, tensor_at(*product, 0) == x ? 1 : 0), scaling.affine.axis);
    }
  }
  site.refuse(kOnlyPrelu, "another condition");
  return site.stand_in();
}

}  // namespace

Family prelu_family() {
  return {"PReLU",
          {{"aten::prelu", "TT", lower_prelu, "PRELU"},
           {"aten::where", "TTT", lower_where, "PRELU, with its `gt` and `mul`"}},
          {&kOnlyPrelu, &kPreluSize},
          {&kPreluBySigns}};
}

}  // namespace neutrond::ops
