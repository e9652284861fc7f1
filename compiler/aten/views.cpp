#include <algorithm>

#include "compiler/aten/expansion.h"

namespace neutrond::aten {
namespace {

/// The result's own shape says all that the arguments do.
bool as_view(Expansion& e) {
  return e.node.outputs.size() == 1 && e.keeps_type() &&
         element_count(e.shape(0)) == element_count(e.result_shape()) && e.finish_with_view(e.tensor(0));
}

/// For a last argument that is a memory format: 0 is contiguous and 1 preserves.
bool as_copy(Expansion& e) {
  return number_at(e.node, e.node.arguments.size() - 1).value_or(0) <= 1 && as_view(e);
}

bool as_dropout(Expansion& e) { return (!flag_at(e.node, 2) || number_at(e.node, 1) == 0) && as_view(e); }

/// Moves one axis to the place of another, or swaps the two.
bool reorder(Expansion& e, int64_t from, int64_t to, bool swaps) {
  const auto rank = std::ssize(e.shape(0));
  const std::optional<int> source = axis_in(from, rank);
  const std::optional<int> target = axis_in(to, rank);
  if (!source || !target) return false;
  Axes order = identity_order(rank);
  if (swaps) {
    std::swap(order[*source], order[*target]);
  } else {
    order.erase(order.begin() + *source);
    order.insert(order.begin() + *target, *source);
  }
  return e.finish("permute_copy.out", {e.tensor(0), IntList(order.begin(), order.end())});
}

bool as_transpose(Expansion& e) { return reorder(e, int_at(e.node, 1), int_at(e.node, 2), true); }

bool as_narrow(Expansion& e) {
  const std::optional<int> axis = axis_in(int_at(e.node, 1), std::ssize(e.shape(0)));
  if (!axis) return false;
  const int64_t start = int_at(e.node, 2) + (int_at(e.node, 2) < 0 ? e.shape(0)[*axis] : 0);
  return e.finish("slice_copy.Tensor_out",
                  {e.tensor(0), e.argument(1), start, start + int_at(e.node, 3), int64_t{1}});
}

bool as_split(Expansion& e) {
  IntList sizes;
  for (const ValueId piece : e.node.outputs) {
    const std::optional<int> axis = axis_in(int_at(e.node, 2), std::ssize(e.shape_of(piece)));
    if (!axis) return false;
    sizes.push_back(e.shape_of(piece)[*axis]);
  }
  return e.finish("split_with_sizes_copy.out", {e.tensor(0), sizes, e.argument(2)});
}

bool as_unbind(Expansion& e) {
  for (int64_t i = 0; i < std::ssize(e.node.outputs); ++i) {
    e.call("select_copy.int_out", {e.tensor(0), e.argument(1), i}, {e.node.outputs[i]});
  }
  return true;
}

bool as_expand(Expansion& e) { return e.finish("expand_copy.out", {e.tensor(0), e.result_shape(), false}); }
bool as_cat(Expansion& e) { return e.finish("cat.out", e.node.arguments); }

bool as_stack(Expansion& e) {
  Shape piece = e.result_shape();
  const std::optional<int> axis = axis_in(int_at(e.node, 1), std::ssize(piece));
  if (!axis) return false;
  piece[*axis] = 1;
  TensorList parts = std::get<TensorList>(e.argument(0));
  for (ValueId& part : parts) part = e.view(part, piece);
  return e.finish("cat.out", {parts, int64_t{*axis}});
}

bool as_channel_shuffle(Expansion& e) {
  const Shape shape = e.shape(0);
  const int64_t groups = int_at(e.node, 1);
  if (shape.size() != 4 || groups < 1 || shape[1] % groups != 0) return false;
  const ValueId grouped = e.view(e.tensor(0), {shape[0], groups, shape[1] / groups, shape[2], shape[3]});
  return e.finish_reshaped("permute_copy.out", {grouped, IntList{0, 2, 1, 3, 4}},
                           {shape[0], shape[1] / groups, groups, shape[2], shape[3]});
}

Decomposition aliasing(std::string_view op, std::string_view signature, bool (*expand)(Expansion&)) {
  return {op, signature, expand, true};
}

}  // namespace

std::vector<Decomposition> view_decompositions() {
  return {
      aliasing("view", "TI", as_view),
      aliasing("_unsafe_view", "TI", as_view),
      aliasing("reshape", "TI", as_view),
      aliasing("view_as", "TT", as_view),
      aliasing("reshape_as", "TT", as_view),
      aliasing("flatten", "Tii", as_view),
      aliasing("unflatten", "TiI", as_view),
      aliasing("squeeze", "T", as_view),
      aliasing("squeeze", "T_", as_view),
      aliasing("unsqueeze", "Ti", as_view),
      aliasing("alias", "T", as_view),
      aliasing("detach", "T", as_view),
      aliasing("contiguous", "Tj", as_copy),
      aliasing("to", "T_bbj", as_copy),
      aliasing("dropout", "Tnb", as_dropout),
      aliasing("feature_dropout", "Tnb", as_dropout),
      {"clone", "Tj", as_copy},
      {"lift_fresh_copy", "T", as_view},
      aliasing("permute", "TI", [](Expansion& e) { return e.finish("permute_copy.out", e.node.arguments); }),
      aliasing("transpose", "Tii", as_transpose),
      aliasing("swapaxes", "Tii", as_transpose),
      aliasing("t", "T", [](Expansion& e) { return reorder(e, 0, -1, true); }),
      aliasing("movedim", "Tii",
               [](Expansion& e) { return reorder(e, int_at(e.node, 1), int_at(e.node, 2), false); }),
      aliasing("slice", "Tijji",
               [](Expansion& e) { return e.finish("slice_copy.Tensor_out", e.node.arguments); }),
      aliasing("select", "Tii",
               [](Expansion& e) { return e.finish("select_copy.int_out", e.node.arguments); }),
      aliasing("narrow", "Tiii", as_narrow),
      aliasing("split", "T_i", as_split),
      aliasing("split_with_sizes", "TIi", as_split),
      aliasing("chunk", "Tii", as_split),
      aliasing("unbind", "Ti", as_unbind),
      aliasing("expand", "TIb", as_expand),
      aliasing("expand_as", "TT", as_expand),
      {"concat", "Li", as_cat},
      {"concatenate", "Li", as_cat},
      {"stack", "Li", as_stack},
      {"channel_shuffle", "Ti", as_channel_shuffle},
      {"pixel_shuffle", "Ti", [](Expansion& e) { return e.finish("pixel_shuffle.out", e.node.arguments); }},
      {"pixel_unshuffle", "Ti",
       [](Expansion& e) { return e.finish("pixel_unshuffle.out", e.node.arguments); }},
  };
}

}  // namespace neutrond::aten
