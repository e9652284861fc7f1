#include "compiler/graph/movement.h"

#include <algorithm>

#include "compiler/ops/build.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/resample.h"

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

TensorId every_nth(Context& ctx, TensorId x, int axis, int64_t start, int64_t count, int64_t step) {
  if (step == 1 || count == 1) return ctx.slice(x, axis, start, count);
  ctx.rewrite(kStridedSlice);
  return ctx.slice(in_groups(ctx, x, axis, start, count, step), axis + 1, 0, 1);
}

TensorId lower_movement(Context& ctx) {
  const Movement movement = *movement_of(ctx.graph, ctx.node);
  std::vector<TensorId> sources;
  sources.reserve(movement.sources.size());
  for (const ValueId source : movement.sources) sources.push_back(ctx.like_result(source));

  switch (movement.kind) {
    case Movement::Kind::reshape: return ctx.reshape(sources[0], ctx.shape);
    case Movement::Kind::concatenate: return ctx.concatenate(sources, movement.axis);
    case Movement::Kind::permute:
      if (shuffles_pixels(movement.permutation)) ctx.rewrite(kPixelShuffle);
      return ctx.permute(sources[0], movement.permutation);
    case Movement::Kind::slice: break;
  }
  if (ctx.node.op != "aten::slice_copy") ctx.rewrite(ctx.node.op == "aten::select_copy" ? kSelect : kSplit);
  const auto piece = std::ranges::find(ctx.node.outputs, ctx.result) - ctx.node.outputs.begin();
  const TensorId part = every_nth(ctx, sources[0], movement.axis, movement.starts[piece],
                                  movement.counts[piece], movement.step);
  return ctx.reshape(part, ctx.shape);
}

TensorId lower_expand(Context& ctx) {
  if (broadcast_shape(ctx.shape_of(ctx.input()), ctx.shape) != ctx.shape) {
    return ctx.malformed("a size that is no broadcast of the input's");
  }
  return broadcast(ctx, ctx.with_rank(ctx.like_result(ctx.input()), ctx.shape.size()), ctx.shape);
}

TensorId lower_repeat(Context& ctx) {
  const TensorId x = ctx.with_rank(ctx.like_result(ctx.input()), ctx.shape.size());
  const Shape shape = ctx.shape_of(x);
  if (!std::ranges::equal(ctx.shape, shape, [](int64_t all, int64_t one) { return all % one == 0; }))
    return ctx.malformed("a size that is no multiple of the input's");
  return broadcast(ctx, x, ctx.shape);
}

TensorId lower_pixel_shuffle(Context& ctx) {
  const bool spreads = ctx.node.op == "aten::pixel_shuffle";
  const Shape& deep = spreads ? ctx.shape_of(ctx.input()) : ctx.shape;
  const Shape& wide = spreads ? ctx.shape : ctx.shape_of(ctx.input());
  const int64_t factor = ctx.integer("factor");
  if (deep.size() != 4 || factor < 1 || deep[1] % (factor * factor) != 0 ||
      wide != Shape{deep[0], deep[1] / (factor * factor), deep[2] * factor, deep[3] * factor}) {
    return ctx.malformed(fmt::format("the factor {} on {}", factor, to_text(ctx.shape_of(ctx.input()))));
  }
  ctx.rewrite(kPixelShuffle);
  const Shape blocks = {deep[0], wide[1], factor, factor, deep[2], deep[3]};
  const Axes interleave = {0, 1, 4, 2, 5, 3};
  const TensorId x =
      ctx.reshape(ctx.like_result(ctx.input()), spreads ? blocks : permuted(blocks, interleave));
  return ctx.reshape(ctx.permute(x, spreads ? interleave : inverse(interleave)), ctx.shape);
}

}  // namespace

Family movement_family() {
  const auto moving = [](const Schema& schema, std::string_view becomes, std::string_view traced_as,
                         std::vector<const Rewrite*> rewrites = {}) {
    const Scheme scheme = traced_as.empty() ? Scheme::none : Scheme::movement;
    return Operator{schema, lower_movement, becomes, scheme, traced_as, {}, std::move(rewrites), {true}};
  };
  // clang-format off
  return {"Data movement", {
      moving("view_copy|squeeze_copy|unsqueeze_copy", "RESHAPE",
       "flatten reshape squeeze unflatten unsqueeze"),
      moving("as_strided_copy", "RESHAPE, if the strides are the contiguous ones", ""),
      moving("clone|alias_copy|detach_copy|dim_order_ops::_clone_dim_order", "nothing", "clone contiguous"),
      moving("_to_copy|dim_order_ops::_to_dim_order_copy", "nothing, if the type stays", ""),
      moving("permute_copy", "TRANSPOSE, or nothing if the layout absorbs it",
       "channel_shuffle movedim mT numpy_T permute swapaxes t transpose", {&kPixelShuffle}),
      moving("slice_copy", "SLICE", "narrow slice", {&kStridedSlice}),
      moving("select_copy", "SLICE", "select", {&kSelect}),
      moving("split_copy|split_with_sizes_copy|unbind_copy", "SLICE", "", {&kSplit}),
      {"cat", lower_movement, "CONCATENATION", Scheme::movement, "cat concat concatenate"},
      {"expand_copy(Tensor self, int[] size, bool implicit)", lower_expand, "RESHAPE or CONCATENATION",
       Scheme::movement, "expand repeat_interleave", {}, {}, {.selects = true}},
      {"repeat(Tensor self, int[] repeats)", lower_repeat, "CONCATENATION", Scheme::movement, "", {}, {},
       {.selects = true}},
      {"pixel_shuffle|pixel_unshuffle(Tensor self, int factor)", lower_pixel_shuffle, "TRANSPOSE",
       Scheme::movement, "", {}, {&kPixelShuffle}, {.selects = true}}}};
  // clang-format on
}

}  // namespace neutrond::ops
