#include "compiler/graph/movement.h"

#include <algorithm>
#include <utility>

#include "compiler/graph/arguments.h"

namespace neutrond {
namespace {

using Kind = Movement::Kind;

constexpr Schema kReshaping =
    "view_copy|squeeze_copy|unsqueeze_copy|expand_copy|clone|alias_copy|detach_copy|_to_copy|dim_order_ops::_"
    "clone_dim_order|dim_order_ops::_to_dim_order_copy";
constexpr Schema kSlicing[] = {"slice_copy(Tensor self, int dim, int? start, int? end, int step)",
                               "select_copy(Tensor self, int dim, int index)",
                               "split_with_sizes_copy(Tensor self, int[] sizes, int dim)",
                               "split_copy(Tensor self, int size, int dim)",
                               "unbind_copy(Tensor self, int dim)"};

std::optional<Movement> as_permutation(const Shape& from, const IntList& axes, const Shape& to) {
  Axes permutation;
  for (const int64_t axis : axes) permutation.push_back(axis_in(axis, std::ssize(from)).value_or(-1));
  if (!is_permutation_of_rank(permutation, from.size()) || permuted(from, permutation) != to)
    return std::nullopt;
  return Movement{.kind = Kind::permute, .permutation = std::move(permutation)};
}

/// Whether the strides are those of a plain reshape of a contiguous tensor.
bool restates_strides(const Graph& graph, const Call& call) {
  const TensorType& result = graph.type(call.node.outputs[0]);
  const IntList strides = call.ints("stride");
  if (!graph.type(call.input()).is_contiguous() || call.number("offset").value_or(0) != 0) return false;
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

std::optional<Movement> as_slices(const Graph& graph, const Call& call) {
  const Node& node = call.node;
  const bool is_slice = call.has("step");
  const bool is_select = call.has("index");
  const bool is_unbind = node.op == "aten::unbind_copy";
  if ((is_slice || is_select) && node.outputs.size() != 1) return std::nullopt;

  const Shape& from = graph.type(call.input()).shape;
  const std::optional<int> axis = axis_in(call.integer("dim"), std::ssize(from));
  if (!axis) return std::nullopt;
  const int64_t size = from[*axis];
  Movement movement{.kind = Kind::slice, .axis = *axis};
  int64_t start = 0;
  int64_t end = size;
  if (is_slice) {
    start = clipped_bound(call.argument("start"), 0, size);
    end = clipped_bound(call.argument("end"), size, size);
    movement.step = call.integer("step");
    if (movement.step < 1) return std::nullopt;
  } else if (is_select) {
    start = call.integer("index") + (call.integer("index") < 0 ? size : 0);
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

std::optional<Movement> as_concatenation(const Graph& graph, const Call& call) {
  const Shape& to = graph.type(call.node.outputs[0]).shape;
  const std::optional<int> axis = axis_in(call.integer("dim"), std::ssize(to));
  if (!axis) return std::nullopt;
  Movement movement{.kind = Kind::concatenate, .axis = *axis};
  int64_t total = 0;
  for (const ValueId source : std::get<TensorList>(call.argument("tensors"))) {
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

std::optional<Movement> movement_of_one_source(const Graph& graph, const Node& node, const TensorType& from) {
  const TensorType& to = graph.type(node.outputs[0]);
  if (from.elements() == 0) return std::nullopt;
  if (node.outputs.size() == 1 && to.elements() == from.elements()) {
    if (kReshaping.lists(node.op)) return Movement{};
    if (const auto call = match(node, "permute_copy(Tensor self, int[] dims)"))
      return as_permutation(from.shape, call->ints("dims"), to.shape);
    const auto call = match(node, "as_strided_copy(Tensor self, int[] size, int[] stride, int? offset)");
    if (call && restates_strides(graph, *call)) return Movement{};
  }
  for (const Schema& schema : kSlicing) {
    if (const auto call = match(node, schema)) return as_slices(graph, *call);
  }
  return std::nullopt;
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
  if (const auto* source = std::get_if<ValueId>(node.arguments.data())) {
    movement = movement_of_one_source(graph, node, graph.type(*source));
    if (movement) movement->sources = {*source};
  } else if (const auto call = match(node, "cat(Tensor[] tensors, int dim)");
             call && node.outputs.size() == 1) {
    movement = as_concatenation(graph, *call);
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
