#include "server/jobs/insight.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <vector>

#include "common/formats/payload/facts.h"
#include "common/formats/payload/temp_pool.h"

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

void set_figure(v1::MemoryFigure& figure, int64_t bytes, v1::Provenance provenance) {
  figure.set_bytes(bytes);
  figure.set_provenance(provenance);
}

/// Also sets each operator's level in that pool.
v1::MemoryFigure count_temp_pool(v1::Report& report, v1::Provenance provenance) {
  int64_t most = 0;
  for (const v1::MethodReport& method : report.methods()) {
    for (const v1::Step& step : method.steps()) most = std::max(most, step.temp_pool_bytes());
  }
  int64_t most_without_overhead = most;

  const bool estimates = provenance == v1::PROVENANCE_ESTIMATED;
  for (v1::PartitionReport& partition : *report.mutable_partitions()) {
    const v1::ConverterFacts& reported = partition.converter();
    for (v1::LiteRtOperator& op : *partition.mutable_operators()) {
      const ConverterFacts facts = estimates ? ConverterFacts{.scratch_bytes = op.estimated_live_bytes()}
                                             : ConverterFacts{.scratch_bytes = reported.scratch_bytes(),
                                                              .profile_bytes = reported.profile_bytes(),
                                                              .debug_bytes = reported.debug_bytes(),
                                                              .streaming_bytes = reported.streaming_bytes()};
      op.set_temp_pool_bytes(partition.runtime_buffer_bytes() + temp_pool::converter_bytes(facts));
      most = std::max(most, op.temp_pool_bytes());
      most_without_overhead = std::max(
          most_without_overhead, partition.transposition_buffer_bytes() + temp_pool::unaligned_bytes(facts));
    }
  }
  v1::MemoryFigure figure;
  set_figure(figure, most, provenance);
  figure.set_overhead_bytes(most - most_without_overhead);
  return figure;
}

}  // namespace

void add_memory_needs(v1::Report& report) {
  int64_t constants = 0;
  int64_t arena = 0;
  for (const v1::MethodReport& method : report.methods()) {
    constants += method.constant_bytes();
    arena = std::max(arena, method.arena_bytes());
  }
  for (const v1::PartitionReport& partition : report.partitions()) constants += partition.weight_bytes();

  v1::Memory& memory = *report.mutable_memory();
  set_figure(*memory.mutable_program(), constants, v1::PROVENANCE_ESTIMATED);
  set_figure(*memory.mutable_method_pool(), arena, v1::PROVENANCE_EXACT);
  *memory.mutable_temp_pool() = count_temp_pool(report, v1::PROVENANCE_ESTIMATED);
  if (report.toolchain().backend() != kNeutronBackend) return;

  *report.mutable_estimated_memory() = memory;
  set_figure(*memory.mutable_program(), report.summary().program_bytes(), v1::PROVENANCE_EXACT);
  *memory.mutable_temp_pool() = count_temp_pool(report, v1::PROVENANCE_REPORTED);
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
