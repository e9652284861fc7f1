#pragma once

#include <optional>
#include <vector>

#include "compiler/ops/lower.h"

namespace neutrond::ops {

struct Lowering;

/// What all attempts on one graph share.
struct Context {
  const Graph& graph;
  const Uses& uses;
  const Policy& policy;
  std::vector<std::optional<Quantization>> parameters;  // By value.
  std::vector<const Lowering*> lowerings;               // By node; null if there is none.
  std::vector<int> epoch;                               // By node: how many impure nodes precede it.
  Lowered lowered;
};

/// One try at building a unit. It goes on after a broken rule, so that it finds them all.
struct Attempt {
  Context& context;
  Unit unit;
  std::vector<std::pair<int, Reason>> violations;  // By node.
  /// Only the root's own rules are wanted, so its float operands are not followed.
  bool is_diagnosis = false;
  /// Some stand-in has parameters that mean nothing. The attempt has failed for another reason.
  bool has_made_up_parameters = false;
};

/// The rules that a node breaks, for one that no attempt has reached.
std::vector<Reason> diagnose(Context& context, int index);

}  // namespace neutrond::ops
