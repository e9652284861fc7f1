#include <algorithm>

#include "compiler/ops/build.h"
#include "compiler/ops/gates.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

constexpr Rule kConstantIndices{.id = "index.constant",
                                .demand = "Indexing needs one constant list of indices, along one axis.",
                                .remedy = "Use slices, or look the values up outside the model."};
constexpr Rule kIndexRuns{.id = "index.runs",
                          .demand = "A list of indices may have only so many runs of consecutive numbers.",
                          .remedy = "Express a regular pattern with view and permute.",
                          .limit = &Target::max_index_runs};
constexpr Rewrite kNegativePadding{"negative_padding", "Negative padding is a slice."};
constexpr Rewrite kGather{"gather",
                          "Constant indices, as in replicate and circular padding, are concatenated slices."};

struct Margins {
  Shape before;
  Shape after;
};

/// PyTorch lists pairs from the last axis backwards.
std::optional<Margins> margins_of(const Site& site) {
  const size_t rank = site.shape_of(site.argument(0)).size();
  const IntList amounts = ints_at(site.node, 1);
  if (amounts.size() % 2 != 0 || amounts.size() > 2 * rank || site.shape.size() != rank) return std::nullopt;
  Margins margins{Shape(rank), Shape(rank)};
  for (size_t pair = 0; pair < amounts.size() / 2; ++pair) {
    margins.before[rank - 1 - pair] = amounts[2 * pair];
    margins.after[rank - 1 - pair] = amounts[2 * pair + 1];
  }
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t padded = site.shape_of(site.argument(0))[axis] + margins.before[axis] + margins.after[axis];
    if (padded != site.shape[axis]) return std::nullopt;
  }
  return margins;
}

bool crops(const Margins& margins) {
  const auto is_negative = [](int64_t amount) { return amount < 0; };
  return std::ranges::any_of(margins.before, is_negative) || std::ranges::any_of(margins.after, is_negative);
}

TensorId lower_constant_pad(Site& site) {
  const std::optional<Margins> margins = margins_of(site);
  if (!margins) return site.malformed("padding that does not fit the shapes");
  if (crops(*margins)) site.rewrite(kNegativePadding);
  const double value = number_at(site.node, site.node.arguments.size() - 1).value_or(0);
  return pad(site, site.like_result(site.argument(0)), margins->before, margins->after,
             site.out.quantize(value), value == 0 ? Code::pad : Code::padv2);
}

/// Takes the given indices along an axis, as slices.
TensorId gather(Site& site, TensorId x, int axis, const IntList& indices) {
  site.rewrite(kGather);
  std::vector<std::pair<int64_t, int64_t>> runs;  // The start and the length of each.
  for (const int64_t index : indices) {
    if (runs.empty() || runs.back().first + runs.back().second != index) runs.emplace_back(index, 0);
    ++runs.back().second;
  }
  if (!site.at_most(kIndexRuns, static_cast<double>(runs.size()))) return site.stand_in();
  std::vector<TensorId> parts;
  for (size_t i = 0; i < runs.size(); ++i) {
    const bool repeats = i > 0 && runs[i] == runs[i - 1];
    parts.push_back(repeats ? parts.back() : slice(site, x, axis, runs[i].first, runs[i].second));
  }
  return concatenate(site, parts, axis);
}

TensorId mirror(Site& site, TensorId x, const Margins& margins) {
  require_newer_sdk(site, "MIRROR_PAD");
  return pad(site, x, margins.before, margins.after, 0, Code::mirror_pad);
}

TensorId lower_reflection_pad(Site& site) {
  const std::optional<Margins> margins = margins_of(site);
  if (!margins || crops(*margins)) return site.malformed("padding that does not fit the shapes");
  const Shape& input = site.shape_of(site.argument(0));
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (std::max(margins->before[axis], margins->after[axis]) >= input[axis]) {
      return site.malformed("a reflection longer than its axis");
    }
  }
  return mirror(site, site.like_result(site.argument(0)), *margins);
}

TensorId lower_replication_pad(Site& site) {
  const std::optional<Margins> margins = margins_of(site);
  if (!margins || crops(*margins)) return site.malformed("padding that does not fit the shapes");
  site.rewrite(kGather);
  TensorId x = site.like_result(site.argument(0));
  for (int axis = 0; axis < std::ssize(site.shape); ++axis) {
    Shape shape = site.shape_of(x);
    const int64_t last = shape[axis] - 1;
    const auto copies = [&](int64_t index, int64_t count) {
      shape[axis] = count;
      return expand(site, slice(site, x, axis, index, 1), shape);
    };
    std::vector<TensorId> parts;
    if (margins->before[axis] > 0) parts.push_back(copies(0, margins->before[axis]));
    parts.push_back(x);
    if (margins->after[axis] > 0) parts.push_back(copies(last, margins->after[axis]));
    x = concatenate(site, parts, axis);
  }
  return x;
}

TensorId lower_pad(Site& site) {
  const auto& mode = std::get<std::string>(site.node.arguments[2]);
  if (mode == "constant") return lower_constant_pad(site);
  if (mode == "reflect") return lower_reflection_pad(site);
  return mode == "replicate" ? lower_replication_pad(site) : site.malformed(fmt::format("the mode {}", mode));
}

/// Whether the indices are those of reflect padding. The first of them is then the amount before.
bool reflects(const IntList& indices, int64_t size) {
  const int64_t before = indices[0];
  const int64_t after = std::ssize(indices) - size - before;
  if (after < 0 || after >= size) return false;
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    if (indices[i] != size - 1 - std::abs(size - 1 - std::abs(i - before))) return false;
  }
  return true;
}

TensorId index_along(Site& site, int axis, ValueId list) {
  const Shape& input = site.shape_of(site.argument(0));
  const std::optional<Array>& constant = site.graph[list].constant;
  if (!constant || constant->shape().size() != 1 ||
      (constant->dtype() != DType::i64 && constant->dtype() != DType::i32)) {
    site.refuse(kConstantIndices, constant ? "a mask or a table of indices" : "computed indices");
    return site.stand_in();
  }
  const auto size = static_cast<double>(input[axis]);
  IntList indices;
  for (const double index : constant->numbers()) {
    if (index < -size || index >= size) return site.malformed(fmt::format("the index {}", index));
    indices.push_back(static_cast<int64_t>(index < 0 ? index + size : index));
  }

  const TensorId x = site.like_result(site.argument(0));
  if (!reflects(indices, input[axis]) || (!site.target.has_newer_operators && site.may_rewrite())) {
    return gather(site, x, axis, indices);
  }
  Margins margins{Shape(input.size()), Shape(input.size())};
  margins.before[axis] = indices[0];
  margins.after[axis] = std::ssize(indices) - input[axis] - indices[0];
  return mirror(site, x, margins);
}

TensorId lower_index(Site& site) {
  const TensorList lists = tensors_in({site.node.arguments[1]});
  if (lists.size() != 1) {
    site.refuse(kConstantIndices, fmt::format("{} lists", lists.size()), "1");
    return site.stand_in();
  }
  const auto* optionals = std::get_if<OptionalTensorList>(&site.node.arguments[1]);
  const auto axis = optionals ? std::ranges::find(*optionals, lists[0]) - optionals->begin() : 0;
  if (axis >= std::ssize(site.shape_of(site.argument(0)))) return site.malformed("more indices than axes");
  return index_along(site, static_cast<int>(axis), lists[0]);
}

TensorId lower_index_select(Site& site) {
  const std::optional<int> axis = axis_in(int_at(site.node, 1), std::ssize(site.shape_of(site.argument(0))));
  return axis ? index_along(site, *axis, site.argument(2)) : site.malformed("an axis out of range");
}

}  // namespace

Family padding_family() {
  return {"Padding and indexing",
          {{"aten::constant_pad_nd", "TIn", lower_constant_pad, "PAD or PADV2"},
           {"aten::pad", "TIsm", lower_pad, "PAD, PADV2, MIRROR_PAD or CONCATENATION"},
           {"aten::reflection_pad1d", "TI", lower_reflection_pad, "MIRROR_PAD", true},
           {"aten::reflection_pad2d", "TI", lower_reflection_pad, "MIRROR_PAD", true},
           {"aten::replication_pad1d", "TI", lower_replication_pad, "SLICE and CONCATENATION", true},
           {"aten::replication_pad2d", "TI", lower_replication_pad, "SLICE and CONCATENATION", true},
           {"aten::index", "TO", lower_index,
            "MIRROR_PAD for decomposed reflect padding; else SLICE and CONCATENATION", true},
           {"aten::index_select", "TiT", lower_index_select, "as `index`", true}},
          {&kConstantIndices, &kIndexRuns},
          {&kNegativePadding, &kGather}};
}

}  // namespace neutrond::ops
