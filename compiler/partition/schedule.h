#pragma once

#include <span>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/ops/lower.h"

namespace neutrond::partition {

/// Units that make one delegate call, in execution order.
struct Partition {
  std::vector<const ops::Unit*> units;
  TensorList inputs;
  TensorList outputs;
};

/// Some CPU nodes, and the partitions that run after them.
struct Stage {
  std::vector<int> cpu_nodes;
  std::vector<Partition> partitions;  // One, unless the ports do not fit a payload.
};

/// Groups units into as few partitions as the CPU nodes between them allow, in linear time. Each unit
/// runs as early as it can and each CPU node as late as it can, so no cycle can arise. Nodes that only
/// units need are left out.
std::vector<Stage> schedule(const Graph& graph, std::span<const ops::Unit> units, int64_t max_ports);

/// The parts of a partition that share no computed value.
std::vector<Partition> islands_of(const Graph& graph, const Partition& partition);

}  // namespace neutrond::partition
