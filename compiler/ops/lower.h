#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/graph/uses.h"
#include "compiler/npu/network.h"
#include "compiler/ops/rule.h"
#include "compiler/report.h"

namespace neutrond::ops {

/// Edge nodes that go to the NPU together: a quantize node with the float nodes between it and the
/// dequantize nodes before them, or one node that moves int8 data. Its inputs and outputs are int8.
struct Unit {
  int root = 0;            // The node that writes the outputs.
  std::vector<int> nodes;  // With the root, without the dequantize nodes.
  TensorList inputs;
  std::vector<npu::Step> steps;
  std::vector<std::pair<int, std::string_view>> rewrites;  // By node.
};

/// Node names that must stay on the CPU, each with its reason.
using Exclusions = std::map<std::string, Reason, std::less<>>;

struct Lowered {
  npu::Tensors tensors;
  /// For each int8 value that a unit reads or writes, its tensor.
  std::vector<std::optional<npu::TensorId>> tensor_of;
  std::vector<Unit> units;  // In the order of their roots.
  /// For each node that the CPU must run, why. Other nodes' entries mean nothing.
  std::vector<std::vector<Reason>> reasons;
};

struct Policy {
  const Target& target;
  const Exclusions& exclusions;
  bool rewrites = true;
};

/// Tries each node of a simplified graph. Deciding and lowering are one step, so they cannot disagree.
Lowered lower(const Graph& graph, const Uses& uses, const Policy& policy);

Reason reason_for(const Rule& rule, std::string seen, std::string limit = {});

}  // namespace neutrond::ops
