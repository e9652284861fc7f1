#include "compiler/graph/movement.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "compiler/graph/arguments.h"

namespace neutrond {
namespace {

using Kind = Movement::Kind;

constexpr auto kReshapingOperators = std::to_array<std::string_view>(
    {"aten::view_copy", "aten::squeeze_copy", "aten::unsqueeze_copy", "aten::expand_copy", "aten::clone",
     "aten::alias_copy", "aten::detach_copy", "aten::_to_copy", "dim_order_ops::_clone_dim_order",
     "dim_order_ops::_to_dim_order_copy"});

std::optional<Movement> as_permutation(const Shape& from, const IntList& axes, const Shape& to) {
  Axes order;
  for (const int64_t axis : axes) order.push_back(axis_in(axis, std::ssize(from)).value_or(-1));
  if (!is_permutation_of_rank(order, from.size()) || permuted(from, order) != to) return std::nullopt;
  return Movement{.kind = Kind::permute, .permutation = std::move(order)};
}

/// Whether the strides are those of a plain reshape of a contiguous tensor.
bool restates_strides(const Graph& graph, const Node& node) {
  const TensorType& result = graph.type(node.outputs[0]);
  const IntList strides = ints_at(node, 2);
  if (!graph.type(tensor_at(node, 0)).is_contiguous() || number_at(node, 3).value_or(0) != 0) return false;
  if (strides.size() != result.shape.size()) return false;
  int64_t expected = 1;
  for (int axis = result.rank() - 1; axis >= 0; expected *= result.shape[axis--]) {
    if (result.shape[axis] != 1 && strides[axis] != expected) return false;
  }
  return true;
}

int64_t clipped_bound(const Argument& bound, int64_t absent, int64_t size) {
  const auto* index = std::get_if<int64_t>(&bound);
  if (!index) return absent;
  return std::clamp(*index < 0 ? *index + size : *index, int64_t{0}, size);
}

std::optional<Movement> as_slices(const Graph& graph, const Node& node) {
  const bool is_slice = node.op == "aten::slice_copy" && has_signature(node, "Tijji");
  const bool is_select = node.op == "aten::select_copy" && has_signature(node, "Tii");
  const bool is_split = (node.op == "aten::split_with_sizes_copy" && has_signature(node, "TIi")) ||
                        (node.op == "aten::split_copy" && has_signature(node, "Tii"));
  const bool is_unbind = node.op == "aten::unbind_copy" && has_signature(node, "Ti");
  if (!is_split && !is_unbind && !((is_slice || is_select) && node.outputs.size() == 1)) return std::nullopt;

  const Shape& from = graph.type(tensor_at(node, 0)).shape;
  const std::optional<int> axis = axis_in(int_at(node, is_split ? 2 : 1), std::ssize(from));
  if (!axis) return std::nullopt;
  const int64_t size = from[*axis];
  Movement movement{.kind = Kind::slice, .axis = *axis};
  int64_t start = 0;
  int64_t end = size;
  if (is_slice) {
    start = clipped_bound(node.arguments[2], 0, size);
    end = clipped_bound(node.arguments[3], size, size);
    movement.step = int_at(node, 4);
    if (movement.step < 1) return std::nullopt;
  } else if (is_select) {
    start = int_at(node, 2) + (int_at(node, 2) < 0 ? size : 0);
    end = start + 1;
    if (start < 0 || end > size) return std::nullopt;
  }

  // The outputs' own shapes say how long each piece is, and together they must cover [start, end).
  for (const ValueId output : node.outputs) {
    Shape piece = graph.type(output).shape;
    if ((is_select || is_unbind) && piece.size() + 1 == from.size()) piece.insert(piece.begin() + *axis, 1);
    if (piece.size() != from.size()) return std::nullopt;
    const int64_t count = std::exchange(piece[*axis], size);
    if (piece != from) return std::nullopt;
    movement.starts.push_back(start);
    movement.counts.push_back(count);
    start += count * movement.step;
  }
  if (start < end || start >= end + movement.step) return std::nullopt;
  return movement;
}

std::optional<Movement> as_concatenation(const Graph& graph, const Node& node) {
  const Shape& to = graph.type(node.outputs[0]).shape;
  const std::optional<int> axis = axis_in(int_at(node, 1), std::ssize(to));
  if (!axis) return std::nullopt;
  Movement movement{.kind = Kind::concatenate, .axis = *axis};
  int64_t total = 0;
  for (const ValueId source : std::get<TensorList>(node.arguments[0])) {
    Shape piece = graph.type(source).shape;
    if (element_count(piece) == 0) continue;
    if (piece.size() != to.size()) return std::nullopt;
    total += std::exchange(piece[*axis], to[*axis]);
    if (piece != to) return std::nullopt;
    movement.sources.push_back(source);
  }
  if (total != to[*axis] || movement.sources.empty()) return std::nullopt;
  return movement;
}

std::optional<Movement> movement_of_one_source(const Graph& graph, const Node& node) {
  const TensorType& from = graph.type(tensor_at(node, 0));
  const TensorType& to = graph.type(node.outputs[0]);
  if (from.elements() == 0) return std::nullopt;
  if (node.outputs.size() == 1 && to.elements() == from.elements()) {
    if (std::ranges::find(kReshapingOperators, node.op) != kReshapingOperators.end()) return Movement{};
    if (node.op == "aten::permute_copy" && has_signature(node, "TI")) {
      return as_permutation(from.shape, ints_at(node, 1), to.shape);
    }
    if (node.op == "aten::as_strided_copy" && has_signature(node, "TIIj") && restates_strides(graph, node)) {
      return Movement{};
    }
  }
  return as_slices(graph, node);
}

}  // namespace

Array Movement::apply(const Array& source, size_t output, const Shape& shape) const {
  if (kind == Kind::permute) return source.permute(permutation);
  if (kind == Kind::slice) return source.slice(axis, starts[output], counts[output], step).reshape(shape);
  return source.reshape(shape);
}

std::optional<Movement> movement_of(const Graph& graph, const Node& node) {
  if (node.delegate || node.overwrites || node.arguments.empty() || node.outputs.empty()) return std::nullopt;
  std::optional<Movement> movement;
  if (node.op == "aten::cat" && has_signature(node, "Li") && node.outputs.size() == 1) {
    movement = as_concatenation(graph, node);
  } else if (std::holds_alternative<ValueId>(node.arguments[0])) {
    movement = movement_of_one_source(graph, node);
    if (movement) movement->sources = {tensor_at(node, 0)};
  }
  if (!movement) return std::nullopt;
  const DType dtype = graph.type(node.outputs[0]).dtype;
  const auto has_dtype = [&](ValueId id) { return graph.type(id).dtype == dtype; };
  if (!std::ranges::all_of(movement->sources, has_dtype) || !std::ranges::all_of(node.outputs, has_dtype)) {
    return std::nullopt;
  }
  return movement;
}

}  // namespace neutrond
