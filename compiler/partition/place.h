#pragma once

#include <string_view>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/npu/litert/model.h"
#include "compiler/ops/lower.h"
#include "compiler/options.h"

namespace neutrond::partition {

/// What became of one node of the simplified graph.
struct Verdict {
  std::optional<int> partition;
  bool on_cpu = false;
  std::vector<Reason> reasons;
  std::vector<std::string_view> rewrites;
};

struct Placed {
  /// The CPU nodes, with a delegate call that has no backend and no payload for each partition.
  Graph graph;
  std::vector<litert::Model> models;   // In the order of the calls. Their node indices are the input's.
  std::vector<npu::Network> networks;  // What each model was made from.
  std::vector<Verdict> verdicts;
};

/// Whether a node of Placed::graph calls one of its models.
inline bool is_partition(const Node& node) { return node.delegate && node.delegate->backend.empty(); }

/// Lowers and partitions a simplified graph.
Result<Placed> place(const Graph& graph, const ops::Policy& policy, LayoutConversion layout_conversion);

}  // namespace neutrond::partition
