#pragma once

#include <string_view>
#include <unordered_set>

#include "compiler/graph/arguments.h"
#include "compiler/graph/graph.h"

// The CPU operators that take a camera's or a microphone's integers to int8.

namespace neutrond {

inline constexpr Schema kCast =
    "dim_order_ops::_to_dim_order_copy(Tensor self, bool non_blocking, any dim_order)";

/// Whether each element of the result comes from that of the first operand, and from numbers.
bool is_integer_step(const Graph& graph, const Node& node);

/// Whether it casts between uint8 and int8, which changes no byte.
bool is_sign_cast(const Graph& graph, const Node& node);

/// The names of the steps that lead only to a cast to int8, with those casts. They do a quantize node's work.
std::unordered_set<std::string_view> integer_conversions(const Graph& graph);

}  // namespace neutrond
