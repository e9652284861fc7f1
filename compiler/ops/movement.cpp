#include "compiler/graph/movement.h"

#include <algorithm>

#include "compiler/ops/build.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

constexpr Rewrite kSplit{"split", "Each piece of a split, a chunk or an unbind is a slice."};
constexpr Rewrite kSelect{"select", "A select is a slice and a reshape."};
constexpr Rewrite kStridedSlice{"strided_slice",
                                "A slice with a step takes the first of each group of that many."};
constexpr Rewrite kPixelShuffle{"pixel_shuffle",
                                "A pixel shuffle or its inverse is a transpose between two reshapes."};

/// Whether the node is the transpose of a decomposed pixel shuffle or its inverse.
bool shuffles_pixels(const Axes& permutation) {
  return permutation == Axes{0, 1, 4, 2, 5, 3} || permutation == Axes{0, 1, 3, 5, 2, 4};
}

TensorId every_nth(Site& site, TensorId x, int axis, int64_t start, int64_t count, int64_t step) {
  if (step == 1 || count == 1) return slice(site, x, axis, start, count);
  site.rewrite(kStridedSlice);
  Shape shape = site.shape_of(x);
  Shape before(shape.size());
  Shape after(shape.size());
  before[axis] = -start;
  after[axis] = start + count * step - shape[axis];
  x = pad(site, x, before, after, 0, Code::pad);
  shape[axis] = count;
  shape.insert(shape.begin() + axis + 1, step);
  return slice(site, reshape(site, x, shape), axis + 1, 0, 1);
}

TensorId lower_movement(Site& site) {
  const Movement movement = *movement_of(site.graph, site.node);
  std::vector<TensorId> sources;
  sources.reserve(movement.sources.size());
  for (const ValueId source : movement.sources) sources.push_back(site.like_result(source));

  switch (movement.kind) {
    case Movement::Kind::reshape: return reshape(site, sources[0], site.shape);
    case Movement::Kind::concatenate: return concatenate(site, sources, movement.axis);
    case Movement::Kind::permute:
      if (shuffles_pixels(movement.permutation)) site.rewrite(kPixelShuffle);
      return permute(site, sources[0], movement.permutation);
    case Movement::Kind::slice: break;
  }
  if (site.node.op != "aten::slice_copy")
    site.rewrite(site.node.op == "aten::select_copy" ? kSelect : kSplit);
  const auto piece = std::ranges::find(site.node.outputs, site.result) - site.node.outputs.begin();
  const TensorId part = every_nth(site, sources[0], movement.axis, movement.starts[piece],
                                  movement.counts[piece], movement.step);
  return reshape(site, part, site.shape);
}

TensorId lower_expand(Site& site) {
  if (broadcast_shape(site.shape_of(site.argument(0)), site.shape) != site.shape) {
    return site.malformed("a size that is no broadcast of the input's");
  }
  return expand(site, with_rank(site, site.like_result(site.argument(0)), site.shape.size()), site.shape);
}

TensorId lower_pixel_shuffle(Site& site) {
  const bool spreads = site.node.op == "aten::pixel_shuffle";
  const Shape& deep = spreads ? site.shape_of(site.argument(0)) : site.shape;
  const Shape& wide = spreads ? site.shape : site.shape_of(site.argument(0));
  const int64_t factor = int_at(site.node, 1);
  if (deep.size() != 4 || factor < 1 || deep[1] % (factor * factor) != 0 ||
      wide != Shape{deep[0], deep[1] / (factor * factor), deep[2] * factor, deep[3] * factor}) {
    return site.malformed(
        fmt::format("the factor {} on {}", factor, to_text(site.shape_of(site.argument(0)))));
  }
  site.rewrite(kPixelShuffle);
  const Shape blocks = {deep[0], wide[1], factor, factor, deep[2], deep[3]};
  const Axes interleave = {0, 1, 4, 2, 5, 3};
  const TensorId x =
      reshape(site, site.like_result(site.argument(0)), spreads ? blocks : permuted(blocks, interleave));
  return reshape(site, permute(site, x, spreads ? interleave : inverse(interleave)), site.shape);
}

Lowering moving(std::string_view op, std::string_view becomes) {
  return {op, "", lower_movement, becomes, true};
}

}  // namespace

Family movement_family() {
  return {"Data movement",
          {moving("aten::view_copy", "RESHAPE"),
           moving("aten::squeeze_copy", "RESHAPE"),
           moving("aten::unsqueeze_copy", "RESHAPE"),
           moving("aten::as_strided_copy", "RESHAPE, if the strides are the contiguous ones"),
           moving("aten::clone", "nothing"),
           moving("aten::alias_copy", "nothing"),
           moving("aten::detach_copy", "nothing"),
           moving("aten::_to_copy", "nothing, if the type stays"),
           moving("dim_order_ops::_clone_dim_order", "nothing"),
           moving("dim_order_ops::_to_dim_order_copy", "nothing, if the type stays"),
           moving("aten::permute_copy", "TRANSPOSE, or nothing if the layout absorbs it"),
           moving("aten::slice_copy", "SLICE"),
           moving("aten::select_copy", "SLICE"),
           moving("aten::split_copy", "SLICE"),
           moving("aten::split_with_sizes_copy", "SLICE"),
           moving("aten::unbind_copy", "SLICE"),
           {"aten::cat", "", lower_movement, "CONCATENATION"},
           {"aten::expand_copy", "TIb", lower_expand, "RESHAPE or CONCATENATION", true},
           {"aten::pixel_shuffle", "Ti", lower_pixel_shuffle, "TRANSPOSE", true},
           {"aten::pixel_unshuffle", "Ti", lower_pixel_shuffle, "TRANSPOSE", true}},
          {},
          {&kSplit, &kSelect, &kStridedSlice, &kPixelShuffle}};
}

}  // namespace neutrond::ops
