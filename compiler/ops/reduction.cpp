#include <algorithm>
#include <utility>

#include "compiler/ops/build.h"
#include "compiler/ops/filter.h"
#include "compiler/ops/registry.h"

// Reductions always keep their axes, and a reshape drops them. That avoids a converter defect in MEAN
// without `keep_dims` (NXP's ticket AIR-14726).
namespace neutrond::ops {
namespace {

constexpr Rewrite kSumByWeights{
    "sum_by_weights",
    "A sum or mean with its own range is a depthwise convolution or FULLY_CONNECTED with equal weights."};

struct Reduction {
  Axes axes;   // Sorted, and without those of size 1.
  Shape kept;  // The result's shape if it keeps its axes.
  int64_t terms = 1;
};

/// No axes means all of them.
std::optional<Reduction> reduction_of(const Site& site) {
  const Shape& input = site.shape_of(site.argument(0));
  const bool has_axes = site.node.arguments.size() > 2;
  const IntList listed = has_axes ? ints_at(site.node, 1) : IntList{};
  std::vector<bool> is_reduced(input.size(), listed.empty());
  for (const int64_t number : listed) {
    const std::optional<int> axis = axis_in(number, std::ssize(input));
    if (!axis) return std::nullopt;
    is_reduced[*axis] = true;
  }
  Reduction reduction{.kept = input};
  Shape dropped;
  for (int axis = 0; axis < std::ssize(input); ++axis) {
    if (!is_reduced[axis]) {
      dropped.push_back(input[axis]);
    } else if (input[axis] > 1) {
      reduction.axes.push_back(axis);
      reduction.terms *= std::exchange(reduction.kept[axis], 1);
    }
  }
  const bool keeps_axes = has_axes && flag_at(site.node, 2);
  return site.shape == (keeps_axes ? reduction.kept : dropped) ? std::optional(reduction) : std::nullopt;
}

TensorId reduce(Site& site, Code code, TensorId x, const Reduction& reduction) {
  if (!reduction.axes.empty())
    x = site.add(litert::Reduce{code, reduction.axes}, {x}, reduction.kept, site.out);
  return reshape(site, x, site.shape);
}

TensorId sum_by_weights(Site& site, TensorId x, const Reduction& reduction, double factor) {
  site.rewrite(kSumByWeights);
  const Shape input = site.shape_of(x);
  if ((input.size() == 3 || input.size() == 4) && reduction.axes[0] >= 2) {
    Shape image = input;
    Shape kept = reduction.kept;
    image.resize(4, 1);
    kept.resize(4, 1);
    if (const std::array size = {image[2] / kept[2], image[3] / kept[3]};
        takes_kernel(site.target, size, image[1])) {
      const std::optional<Layer> layer = summing_layer(site, {image[1], 1, size[0], size[1]}, factor);
      if (layer)
        return convolve(site, Code::depthwise_conv_2d, reshape(site, x, image), *layer, {}, site.out);
    }
  }
  const std::optional<Layer> layer = summing_layer(site, {1, reduction.terms}, factor);
  if (!layer) return site.stand_in();
  Axes order = identity_order(input.size());
  std::ranges::stable_partition(order,
                                [&](int axis) { return !std::ranges::binary_search(reduction.axes, axis); });
  return dense(site, permute(site, x, order), input.size() - reduction.axes.size(), *layer, site.out);
}

TensorId lower_sum_or_mean(Site& site) {
  const std::optional<Reduction> reduction = reduction_of(site);
  if (!reduction) return site.malformed("axes that do not fit the shapes");
  if (reduction->axes.empty()) return reshape(site, site.like_result(site.argument(0)), site.shape);

  const bool is_mean = site.node.op == "aten::mean";
  const TensorId x = site.exact(site.argument(0));
  if (site.parameters_of(x) != site.out) {
    const double factor = is_mean ? 1 / static_cast<double>(reduction->terms) : 1;
    return reshape(site, sum_by_weights(site, x, *reduction, factor), site.shape);
  }
  // LiteRT doubles the sum before it scales it.
  if (const double peak = 512.0 * static_cast<double>(reduction->terms); peak >= 0x1p31) {
    site.refuse(kAccumulator, fmt::format("up to {:.3g}", peak), "2^31");
  }
  return reduce(site, is_mean ? Code::mean : Code::sum, x, *reduction);
}

TensorId lower_amax_or_amin(Site& site) {
  const std::optional<Reduction> reduction = reduction_of(site);
  if (!reduction) return site.malformed("axes that do not fit the shapes");
  const Code code = site.node.op == "aten::amax" ? Code::reduce_max : Code::reduce_min;
  return reduce(site, code, site.like_result(site.argument(0)), *reduction);
}

}  // namespace

Family reduction_family() {
  return {"Reductions",
          {{"aten::mean", "TJb_", lower_sum_or_mean, "MEAN"},
           {"aten::mean", "T_", lower_sum_or_mean, "MEAN"},
           {"aten::sum", "TJb_", lower_sum_or_mean, "SUM"},
           {"aten::amax", "TIb", lower_amax_or_amin, "REDUCE_MAX", true},
           {"aten::amin", "TIb", lower_amax_or_amin, "REDUCE_MIN", true}},
          {},
          {&kSumByWeights}};
}

}  // namespace neutrond::ops
