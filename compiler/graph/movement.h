#pragma once

#include <optional>
#include <vector>

#include "compiler/graph/graph.h"

namespace neutrond {

/// What a node does that only moves elements. Such a node works on any element type, and commutes with
/// quantization.
struct Movement {
  enum class Kind { reshape, permute, slice, concatenate };

  Kind kind = Kind::reshape;
  TensorList sources;
  Axes permutation;
  int axis = 0;
  /// For a slice, the first index and the count of each output. A select then drops the axis.
  std::vector<int64_t> starts;
  std::vector<int64_t> counts;
  int64_t step = 1;

  bool keeps_every_element_once() const { return kind == Kind::reshape || kind == Kind::permute; }
  /// The given output of any movement but a concatenation.
  Array apply(const Array& source, size_t output, const Shape& shape) const;
};

/// Nothing, if the node computes, or if its arguments and its types disagree.
std::optional<Movement> movement_of(const Graph& graph, const Node& node);

}  // namespace neutrond
