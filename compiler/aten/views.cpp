#include <algorithm>

#include "compiler/aten/expansion.h"

namespace neutrond::aten {
namespace {

/// The result's own shape says all that the arguments do.
bool as_view(Expansion& e) {
  return e.node.outputs.size() == 1 && e.keeps_type() &&
         element_count(e.input_shape()) == element_count(e.result_shape()) && e.finish_with_view(e.input());
}

/// The memory format 0 is contiguous, and 1 preserves.
bool as_copy(Expansion& e) { return e.number("memory_format").value_or(0) <= 1 && as_view(e); }

bool as_dropout(Expansion& e) { return (!e.flag("train") || e.number("p") == 0) && as_view(e); }

/// Moves one axis to the place of another, or swaps the two.
bool reorder(Expansion& e, int64_t from, int64_t to, bool swaps) {
  const auto rank = std::ssize(e.input_shape());
  const std::optional<int> source = axis_in(from, rank);
  const std::optional<int> target = axis_in(to, rank);
  if (!source || !target) return false;
  Axes permutation = identity_order(rank);
  if (swaps) {
    std::swap(permutation[*source], permutation[*target]);
  } else {
    permutation.erase(permutation.begin() + *source);
    permutation.insert(permutation.begin() + *target, *source);
  }
  return e.finish("permute_copy.out", {e.input(), IntList(permutation.begin(), permutation.end())});
}

bool as_transpose(Expansion& e) {
  return reorder(e, e.integer("from"), e.integer("to"), e.node.op != "aten::movedim");
}

bool as_narrow(Expansion& e) {
  const std::optional<int> axis = axis_in(e.integer("dim"), std::ssize(e.input_shape()));
  if (!axis) return false;
  const int64_t start = e.integer("start") + (e.integer("start") < 0 ? e.input_shape()[*axis] : 0);
  return e.finish("slice_copy.Tensor_out",
                  {e.input(), e.argument("dim"), start, start + e.integer("length"), int64_t{1}});
}

bool as_split(Expansion& e) {
  IntList sizes;
  for (const ValueId piece : e.node.outputs) {
    const std::optional<int> axis = axis_in(e.integer("dim"), std::ssize(e.shape_of(piece)));
    if (!axis) return false;
    sizes.push_back(e.shape_of(piece)[*axis]);
  }
  return e.finish("split_with_sizes_copy.out", {e.input(), sizes, e.argument("dim")});
}

bool as_unbind(Expansion& e) {
  for (int64_t i = 0; i < std::ssize(e.node.outputs); ++i) {
    e.call("select_copy.int_out", {e.input(), e.argument("dim"), i}, {e.node.outputs[i]});
  }
  return true;
}

bool as_expand(Expansion& e) { return e.finish("expand_copy.out", {e.input(), e.result_shape(), false}); }
bool as_cat(Expansion& e) { return e.finish("cat.out", e.node.arguments); }

bool as_stack(Expansion& e) {
  Shape piece = e.result_shape();
  const std::optional<int> axis = axis_in(e.integer("dim"), std::ssize(piece));
  if (!axis) return false;
  piece[*axis] = 1;
  TensorList parts = std::get<TensorList>(e.argument("tensors"));
  for (ValueId& part : parts) part = e.view(part, piece);
  return e.finish("cat.out", {parts, int64_t{*axis}});
}

bool as_channel_shuffle(Expansion& e) {
  const Shape shape = e.input_shape();
  const int64_t groups = e.integer("groups");
  if (shape.size() != 4 || groups < 1 || shape[1] % groups != 0) return false;
  const ValueId grouped = e.view(e.input(), {shape[0], groups, shape[1] / groups, shape[2], shape[3]});
  return e.finish_reshaped("permute_copy.out", {grouped, IntList{0, 2, 1, 3, 4}},
                           {shape[0], shape[1] / groups, groups, shape[2], shape[3]});
}

constexpr bool kAliases = true;

}  // namespace

std::vector<Decomposition> view_decompositions() {
  return {
      {"view|_unsafe_view|reshape(Tensor self, int[] size)", as_view, kAliases},
      {"view_as|reshape_as(Tensor self, Tensor other)", as_view, kAliases},
      {"flatten(Tensor self, int start_dim, int end_dim)", as_view, kAliases},
      {"unflatten(Tensor self, int dim, int[] sizes)", as_view, kAliases},
      {"squeeze|alias|detach(Tensor self)", as_view, kAliases},
      {"squeeze|unsqueeze(Tensor self, any dim)", as_view, kAliases},
      {"contiguous(Tensor self, int? memory_format)", as_copy, kAliases},
      {"to(Tensor self, any dtype, bool non_blocking, bool copy, int? memory_format)", as_copy, kAliases},
      {"dropout|feature_dropout(Tensor input, Scalar p, bool train)", as_dropout, kAliases},
      {"clone(Tensor self, int? memory_format)", as_copy},
      {"lift_fresh_copy(Tensor self)", as_view},
      {"permute(Tensor self, int[] dims)",
       [](Expansion& e) { return e.finish("permute_copy.out", e.node.arguments); }, kAliases},
      {"transpose|swapaxes|movedim(Tensor self, int from, int to)", as_transpose, kAliases},
      {"t(Tensor self)", [](Expansion& e) { return reorder(e, 0, -1, true); }, kAliases},
      {"slice(Tensor self, int dim, int? start, int? end, int step)",
       [](Expansion& e) { return e.finish("slice_copy.Tensor_out", e.node.arguments); }, kAliases},
      {"select(Tensor self, int dim, int index)",
       [](Expansion& e) { return e.finish("select_copy.int_out", e.node.arguments); }, kAliases},
      {"narrow(Tensor self, int dim, int start, int length)", as_narrow, kAliases},
      {"split|split_with_sizes|chunk(Tensor self, any sizes, int dim)", as_split, kAliases},
      {"unbind(Tensor self, int dim)", as_unbind, kAliases},
      {"expand(Tensor self, int[] size, bool implicit)", as_expand, kAliases},
      {"expand_as(Tensor self, Tensor other)", as_expand, kAliases},
      {"concat|concatenate(Tensor[] tensors, int dim)", as_cat},
      {"stack(Tensor[] tensors, int dim)", as_stack},
      {"channel_shuffle(Tensor self, int groups)", as_channel_shuffle},
      {"pixel_shuffle|pixel_unshuffle(Tensor self, int factor)",
       [](Expansion& e) { return e.finish(e.node.op + ".out", e.node.arguments); }},
  };
}

}  // namespace neutrond::aten
