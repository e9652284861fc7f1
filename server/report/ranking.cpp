#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <map>
#include <numeric>
#include <set>
#include <vector>

#include "compiler/cost/time.h"
#include "server/report/causes.h"
#include "server/report/complete.h"

namespace neutrond::report {
namespace {

int64_t elements_written(const v1::NodeReport& node) {
  int64_t sum = 0;
  for (const v1::TensorType& type : node.results()) {
    sum += std::reduce(type.shape().begin(), type.shape().end(), int64_t{1}, std::multiplies());
  }
  return sum;
}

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

/// The time of each node's conversions, without the first and the last of a method, which the NPU needs too.
std::vector<double> avoidable_conversions(const std::vector<Edge>& edges, const v1::Report& report) {
  std::vector<std::vector<const v1::Step*>> steps(report.nodes_size());
  for (const v1::MethodReport& method : report.methods()) {
    for (const v1::Step& step : method.steps()) {
      if (step.is_conversion() && step.has_owner()) steps[step.owner()].push_back(&step);
    }
  }
  std::vector<bool> has_producer(steps.size());
  std::vector<bool> has_consumer(steps.size());
  for (const auto [producer, consumer] : edges) {
    has_consumer[producer] = true;
    has_producer[consumer] = true;
  }
  std::vector<double> seconds(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const v1::Step* step : steps[i]) {
      const bool enters =
          !has_producer[i] && step == steps[i].front() && step->kernel().contains("::quantize");
      const bool leaves =
          !has_consumer[i] && step == steps[i].back() && step->kernel().contains("::dequantize");
      if (!enters && !leaves) seconds[i] += step->estimated_seconds();
    }
  }
  return seconds;
}

struct Island {
  int nodes = 0;
  std::set<int> partitions;
  std::set<int> crossing_producers;
  int64_t crossing_bytes = 0;
  double conversion_seconds = 0;
};

}  // namespace

void rank_cpu_nodes(v1::Report& report) {
  const auto on_cpu = [&](int node) { return report.nodes(node).placement() == v1::PLACEMENT_CPU; };
  const std::vector<Edge> edges = live_edges(report);
  boost::disjoint_sets_with_storage<> joined(report.nodes_size());
  for (const auto [producer, consumer] : edges) {
    if (on_cpu(producer) && on_cpu(consumer)) joined.union_set(producer, consumer);
  }
  std::map<size_t, Island> islands;
  const auto island_of = [&](int node) -> Island& { return islands[joined.find_set(node)]; };

  std::vector<int64_t> elements;
  std::vector<int> ranking;
  for (int i = 0; i < report.nodes_size(); ++i) {
    elements.push_back(elements_written(report.nodes(i)));
    if (!on_cpu(i)) continue;
    ++island_of(i).nodes;
    ranking.push_back(i);
  }
  for (const auto [producer, consumer] : edges) {
    const auto [near, far] = on_cpu(producer) ? std::pair(producer, consumer) : std::pair(consumer, producer);
    if (!on_cpu(near) || !report.nodes(far).has_partition()) continue;
    Island& island = island_of(near);
    island.partitions.insert(report.nodes(far).partition());
    if (island.crossing_producers.insert(producer).second) island.crossing_bytes += elements[producer];
  }
  const std::vector<double> conversions = avoidable_conversions(edges, report);
  for (const int i : ranking) island_of(i).conversion_seconds += conversions[i];
  const double call_seconds = cost::npu_time({}).seconds;

  for (const int i : ranking) {
    const Island& island = island_of(i);
    v1::Gain& gain = *report.mutable_nodes(i)->mutable_estimated_gain();
    const int64_t movement = elements[i] + island.crossing_bytes / island.nodes;
    gain.set_work(std::min(report.nodes(i).multiply_accumulates(), INT64_MAX - movement) + movement);
    const double calls = call_seconds * std::max<int>(std::ssize(island.partitions) - 1, 0);
    gain.set_seconds(report.nodes(i).estimated_time().seconds() +
                     (island.conversion_seconds + calls) / island.nodes);
    gain.set_island_nodes(island.nodes);
    gain.set_island_partitions(static_cast<int>(island.partitions.size()));
    gain.set_island_crossing_bytes(island.crossing_bytes);
  }
  // Moving a node gains nothing until its cause has moved, so a cause has its followers' time too.
  const std::vector<int> causes = trace_causes(edges, report);
  std::vector<double> seconds(causes.size());
  for (const int i : ranking) {
    const double own = report.nodes(i).estimated_gain().seconds();
    seconds[i] += own;
    if (causes[i] == i) continue;
    seconds[causes[i]] += own;
    report.mutable_nodes(i)->set_root_cause(causes[i]);
    v1::Gain& gain = *report.mutable_nodes(causes[i])->mutable_estimated_gain();
    gain.set_followers(gain.followers() + 1);
  }
  std::ranges::stable_sort(ranking, std::greater(),
                           [&](int i) { return std::pair(seconds[i], causes[i] == i); });
  int rank = 0;
  for (const int i : ranking) {
    v1::Gain& gain = *report.mutable_nodes(i)->mutable_estimated_gain();
    gain.set_rank(++rank);
    gain.set_seconds(seconds[i]);
  }
}

}  // namespace neutrond::report
