#pragma once

#include <optional>
#include <vector>

#include "compiler/ops/lower.h"

namespace neutrond::ops {

/// What all attempts on one graph share.
struct Context {
  const Graph& graph;
  const Uses& uses;
  const Policy& policy;
  std::vector<std::optional<Quantization>> parameters;  // By value.
  std::vector<int> epoch;                               // By node: how many impure nodes precede it.
  Lowered lowered;
};

/// One try at building a unit. It goes on after a broken rule, so that it finds them all.
struct Attempt {
  Context& context;
  Unit unit;
  std::vector<std::pair<int, Reason>> violations;  // By node.
  /// Only the root's own rules are wanted. Its operands and their parameters are made up.
  bool is_diagnosis = false;
};

}  // namespace neutrond::ops
