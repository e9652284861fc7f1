#include "server/jobs/insight.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <vector>

#include "compiler/payload/facts.h"

namespace neutrond::jobs {
namespace {

int64_t elements_written(const v1::NodeReport& node) {
  int64_t sum = 0;
  for (const v1::TensorType& type : node.results()) {
    sum += std::reduce(type.shape().begin(), type.shape().end(), int64_t{1}, std::multiplies());
  }
  return sum;
}

struct Edge {
  int producer;
  int consumer;
};

/// The edges between nodes that do something. A removed node stands for the node whose result it views.
std::vector<Edge> live_edges(const v1::Report& report) {
  constexpr int kNone = -1;
  std::vector<int> origin(report.nodes_size(), kNone);
  std::vector<Edge> edges;
  for (int i = 0; i < report.nodes_size(); ++i) {
    const bool removed = report.nodes(i).placement() == v1::PLACEMENT_REMOVED;
    if (!removed) origin[i] = i;
    for (const int predecessor : report.nodes(i).predecessors()) {
      if (origin[predecessor] == kNone) continue;
      if (!removed) edges.push_back({origin[predecessor], i});
      if (origin[i] == kNone) origin[i] = origin[predecessor];
    }
  }
  return edges;
}

struct Island {
  int nodes = 0;
  std::set<int> partitions;
  std::set<int> crossing_producers;
  int64_t crossing_bytes = 0;
};

class Islands {
 public:
  explicit Islands(int nodes) : parent_(nodes) { std::iota(parent_.begin(), parent_.end(), 0); }

  void join(int a, int b) { parent_[root(a)] = root(b); }
  /// Only after the last join().
  Island& of(int node) { return by_root_[root(node)]; }

 private:
  int root(int node) {
    while (parent_[node] != node) node = parent_[node] = parent_[parent_[node]];
    return node;
  }

  std::vector<int> parent_;
  std::map<int, Island> by_root_;
};

}  // namespace

void add_memory_needs(v1::Report& report) {
  int64_t constants = 0;
  int64_t arena = 0;
  int64_t temporary = 0;
  for (const v1::MethodReport& method : report.methods()) {
    constants += method.constant_bytes();
    arena = std::max(arena, method.arena_bytes());
  }
  for (const v1::PartitionReport& partition : report.partitions()) {
    const v1::ConverterFacts& facts = partition.converter();
    const int64_t scratch = partition.has_converter() ? facts.scratch_bytes() + facts.profile_bytes() +
                                                            facts.debug_bytes() + facts.streaming_bytes()
                                                      : partition.estimated_scratch_bytes();
    constants += partition.weight_bytes();
    temporary = std::max(temporary, scratch + partition.transposition_buffer_bytes());
  }

  const auto set = [](v1::MemoryFigure* figure, int64_t bytes, v1::Provenance provenance) {
    figure->set_bytes(bytes);
    figure->set_provenance(provenance);
  };
  v1::Memory& memory = *report.mutable_memory();
  set(memory.mutable_method_pool(), arena, v1::PROVENANCE_EXACT);
  if (report.toolchain().backend() == kNeutronBackend) {
    set(memory.mutable_program(), report.summary().program_bytes(), v1::PROVENANCE_EXACT);
    set(memory.mutable_temp_pool(), temporary, v1::PROVENANCE_REPORTED);
  } else {
    set(memory.mutable_program(), constants, v1::PROVENANCE_ESTIMATED);
    set(memory.mutable_temp_pool(), temporary, v1::PROVENANCE_ESTIMATED);
  }
}

void rank_cpu_nodes(v1::Report& report) {
  const auto on_cpu = [&](int node) { return report.nodes(node).placement() == v1::PLACEMENT_CPU; };
  const std::vector<Edge> edges = live_edges(report);
  Islands islands(report.nodes_size());
  for (const auto [producer, consumer] : edges) {
    if (on_cpu(producer) && on_cpu(consumer)) islands.join(producer, consumer);
  }

  std::vector<int64_t> elements;
  std::vector<int> ranking;
  for (int i = 0; i < report.nodes_size(); ++i) {
    elements.push_back(elements_written(report.nodes(i)));
    if (!on_cpu(i)) continue;
    ++islands.of(i).nodes;
    ranking.push_back(i);
  }
  for (const auto [producer, consumer] : edges) {
    const auto [near, far] = on_cpu(producer) ? std::pair(producer, consumer) : std::pair(consumer, producer);
    if (!on_cpu(near) || !report.nodes(far).has_partition()) continue;
    Island& island = islands.of(near);
    island.partitions.insert(report.nodes(far).partition());
    if (island.crossing_producers.insert(producer).second) island.crossing_bytes += elements[producer];
  }

  for (const int i : ranking) {
    const Island& island = islands.of(i);
    v1::Gain& gain = *report.mutable_nodes(i)->mutable_estimated_gain();
    const int64_t movement = elements[i] + island.crossing_bytes / island.nodes;
    gain.set_work(std::min(report.nodes(i).multiply_accumulates(), INT64_MAX - movement) + movement);
    gain.set_island_nodes(island.nodes);
    gain.set_island_partitions(static_cast<int>(island.partitions.size()));
    gain.set_island_crossing_bytes(island.crossing_bytes);
  }
  std::ranges::stable_sort(ranking, std::greater(),
                           [&](int i) { return report.nodes(i).estimated_gain().work(); });
  int rank = 0;
  for (const int i : ranking) report.mutable_nodes(i)->mutable_estimated_gain()->set_rank(++rank);
}

}  // namespace neutrond::jobs
