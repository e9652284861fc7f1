#pragma once

#include <optional>
#include <string_view>

#include "compiler/graph/graph.h"

namespace neutrond {

/// Whether the node is a plain kernel call whose arguments are those of `signature`, a letter each:
///
///   T  tensor     t  tensor or none     L  tensors      O  tensors, some of them none
///   I  ints       J  ints or none       i  int          j  int of any size, or none
///   n  number     m  number or none     x  tensor or number
///   b  bool       s  string             _  anything
///
/// Ints must fit 32 bits, so that products of two cannot overflow. A number must not be NaN.
bool has_signature(const Node& node, std::string_view signature);

// These need a node whose signature has been checked.
inline ValueId tensor_at(const Node& node, size_t i) { return std::get<ValueId>(node.arguments[i]); }
inline int64_t int_at(const Node& node, size_t i) { return std::get<int64_t>(node.arguments[i]); }
inline bool flag_at(const Node& node, size_t i) { return std::get<bool>(node.arguments[i]); }
inline bool is_none_at(const Node& node, size_t i) { return std::holds_alternative<None>(node.arguments[i]); }
/// None gives an empty list.
IntList ints_at(const Node& node, size_t i);
/// Nothing, if the argument is not a number.
std::optional<double> number_at(const Node& node, size_t i);

/// Wraps a negative axis. Nothing, if it is out of range.
std::optional<int> axis_in(int64_t axis, int64_t rank);

/// The shape of an elementwise result. Nothing, if the two do not broadcast.
std::optional<Shape> broadcast_shape(const Shape& a, const Shape& b);

}  // namespace neutrond
