#pragma once

#include <optional>
#include <vector>

#include "compiler/ops/lower.h"

namespace neutrond::ops {

struct Operator;

/// What all units of one graph share.
struct GraphState {
  const Graph& graph;
  const Uses& uses;
  const Policy& policy;
  std::vector<std::optional<Quantization>> parameters;  // By value.
  std::vector<const Operator*> rows;                    // By node; null if there is none.
  std::vector<int> epoch;                               // By node: how many impure nodes precede it.
  Lowered lowered;
};

/// A unit under construction. Lowering goes on after a broken rule, so that it finds them all.
struct PendingUnit {
  GraphState& state;
  Unit unit;
  std::vector<std::pair<int, Reason>> violations;  // By node.
  /// The float values that it has lowered, each for any other reader that it suits.
  struct LoweredValue {
    ValueId value;
    double slack;
    npu::TensorId tensor;
  };
  std::vector<LoweredValue> values;
  /// Only the root's own rules are wanted, so its float operands are not followed.
  bool is_diagnosis = false;
  /// Some stand-in has parameters that mean nothing. The unit has failed for another reason.
  bool has_made_up_parameters = false;
};

/// The rules that a node breaks, for one that no unit has reached.
std::vector<Reason> diagnose(GraphState& state, int index);

}  // namespace neutrond::ops
