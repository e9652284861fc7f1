#include "compiler/partition/schedule.h"

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "compiler/graph/uses.h"

namespace neutrond::partition {
namespace {

/// A partition that grows by one unit at a time, and knows its ports.
class GrowingPartition {
 public:
  /// `readers` counts, for each value, the units, CPU nodes and graph outputs that read it.
  GrowingPartition(const Graph& graph, const std::vector<int>& readers) : graph_(graph), readers_(readers) {}

  bool empty() const { return partition_.units.empty(); }
  int64_t most_ports() const { return std::max<int64_t>(std::ssize(partition_.inputs), output_count_); }

  int64_t most_ports_with(const ops::Unit& unit) const {
    int64_t inputs = std::ssize(partition_.inputs);
    int64_t outputs = output_count_ + std::ssize(graph_.nodes[unit.root].outputs);
    for (const ValueId id : unit.inputs) {
      const auto entry = outside_readers_.find(id);
      if (entry == outside_readers_.end() && !inputs_.contains(id)) ++inputs;
      if (entry != outside_readers_.end() && entry->second == 1) --outputs;
    }
    return std::max(inputs, outputs);
  }

  void add(const ops::Unit& unit) {
    partition_.units.push_back(&unit);
    for (const ValueId id : unit.inputs) {
      if (const auto entry = outside_readers_.find(id); entry != outside_readers_.end()) {
        if (--entry->second == 0) --output_count_;
      } else if (inputs_.insert(id).second) {
        partition_.inputs.push_back(id);
      }
    }
    for (const ValueId id : graph_.nodes[unit.root].outputs) {
      outside_readers_[id] = readers_[index_of(id)];
      if (readers_[index_of(id)] > 0) ++output_count_;
    }
  }

  /// Leaves this empty.
  Partition take() {
    Partition taken{std::exchange(partition_.units, {}), partition_.inputs};
    for (const ops::Unit* unit : taken.units) {
      for (const ValueId id : graph_.nodes[unit->root].outputs) {
        if (outside_readers_[id] > 0) taken.outputs.push_back(id);
      }
    }
    partition_.inputs.clear();
    inputs_.clear();
    outside_readers_.clear();
    output_count_ = 0;
    return taken;
  }

 private:
  const Graph& graph_;
  const std::vector<int>& readers_;
  Partition partition_;
  std::unordered_set<ValueId> inputs_;
  std::unordered_map<ValueId, int> outside_readers_;  // Of each value written inside.
  int64_t output_count_ = 0;
};

class Scheduler {
 public:
  Scheduler(const Graph& graph, std::span<const ops::Unit> units)
      : graph_(graph),
        unit_at_(graph.nodes.size()),
        reads_(graph.nodes.size()),
        runs_(graph.nodes.size()),
        readers_(graph.values.size()),
        stage_(graph.nodes.size()) {
    for (const ops::Unit& unit : units) unit_at_[unit.root] = &unit;
  }

  std::vector<Stage> run(int64_t max_ports) {
    find_what_runs();
    const int last_stage = place_early();
    place_cpu_nodes_late(last_stage);

    std::vector<Stage> stages(last_stage + 1);
    std::vector<std::vector<const ops::Unit*>> units(stages.size());
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      if (!runs_[index]) continue;
      if (unit_at_[index]) {
        units[stage_[index]].push_back(unit_at_[index]);
      } else {
        stages[stage_[index]].cpu_nodes.push_back(index);
      }
    }
    for (size_t i = 0; i < stages.size(); ++i) {
      if (!units[i].empty()) stages[i].partitions = within_port_limit(units[i], max_ports);
    }
    return stages;
  }

 private:
  void find_what_runs() {
    for (const ValueId id : tensors_in(graph_.outputs)) ++readers_[index_of(id)];
    for (size_t index = graph_.nodes.size(); index-- > 0;) {
      const Node& node = graph_.nodes[index];
      runs_[index] = !is_pure(node) || std::ranges::any_of(node.outputs, [&](ValueId id) {
        return readers_[index_of(id)] > 0;
      });
      if (!runs_[index]) continue;
      reads_[index] = unit_at_[index] ? unit_at_[index]->inputs : tensors_in(node.arguments);
      for (const ValueId id : reads_[index]) ++readers_[index_of(id)];
    }
  }

  /// Returns the stage after the last unit's.
  int place_early() {
    std::vector<int> written_in(graph_.values.size());
    std::vector<bool> written_by_npu(graph_.values.size());
    int end = 0;
    int barrier = 0;
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      if (!runs_[index]) continue;
      const bool on_npu = unit_at_[index] != nullptr;
      if (!is_pure(graph_.nodes[index])) barrier = end;
      int stage = barrier;
      for (const ValueId id : reads_[index]) {
        stage = std::max(stage, written_in[index_of(id)] + (written_by_npu[index_of(id)] && !on_npu ? 1 : 0));
      }
      stage_[index] = stage;
      if (on_npu) end = std::max(end, stage + 1);
      for (const ValueId id : graph_.nodes[index].outputs) {
        written_in[index_of(id)] = stage;
        written_by_npu[index_of(id)] = on_npu;
      }
    }
    return end;
  }

  /// A dequantized tensor is four times the size of its source, so it should not wait in the arena.
  void place_cpu_nodes_late(int last_stage) {
    std::vector<int> needed_in(graph_.values.size(), last_stage);
    int barrier = last_stage;
    for (size_t index = graph_.nodes.size(); index-- > 0;) {
      if (!runs_[index]) continue;
      if (!is_pure(graph_.nodes[index])) {
        barrier = stage_[index];
      } else if (!unit_at_[index]) {
        stage_[index] = barrier;
        for (const ValueId id : graph_.nodes[index].outputs)
          stage_[index] = std::min(stage_[index], needed_in[index_of(id)]);
      }
      for (const ValueId id : reads_[index])
        needed_in[index_of(id)] = std::min(needed_in[index_of(id)], stage_[index]);
    }
  }

  std::vector<Partition> within_port_limit(const std::vector<const ops::Unit*>& units,
                                           int64_t max_ports) const {
    GrowingPartition growing(graph_, readers_);
    // Values that are outputs halfway may be inner ones in the end, so try the whole first.
    for (const ops::Unit* unit : units) growing.add(*unit);
    const bool fits = growing.most_ports() <= max_ports;
    std::vector<Partition> partitions = {growing.take()};
    if (fits) return partitions;

    partitions.clear();
    for (const ops::Unit* unit : units) {
      if (!growing.empty() && growing.most_ports_with(*unit) > max_ports)
        partitions.push_back(growing.take());
      growing.add(*unit);
    }
    partitions.push_back(growing.take());
    return partitions;
  }

  const Graph& graph_;
  std::vector<const ops::Unit*> unit_at_;  // These are by node,
  std::vector<TensorList> reads_;
  std::vector<bool> runs_;
  std::vector<int> readers_;  // but for this, which is by value.
  std::vector<int> stage_;
};

}  // namespace

std::vector<Stage> schedule(const Graph& graph, std::span<const ops::Unit> units, int64_t max_ports) {
  return Scheduler(graph, units).run(max_ports);
}

std::vector<Partition> islands_of(const Graph& graph, const Partition& partition) {
  const int count = static_cast<int>(partition.units.size());
  boost::disjoint_sets_with_storage<> sets(count);
  std::unordered_map<ValueId, int> writer;
  for (int i = 0; i < count; ++i) {
    for (const ValueId id : partition.units[i]->inputs) {
      if (const auto entry = writer.find(id); entry != writer.end()) sets.union_set(i, entry->second);
    }
    for (const ValueId id : graph.nodes[partition.units[i]->root].outputs) writer[id] = i;
  }

  std::vector<Partition> islands(count);
  for (int i = 0; i < count; ++i) {
    Partition& island = islands[sets.find_set(i)];
    island.units.push_back(partition.units[i]);
    for (const ValueId id : partition.units[i]->inputs) {
      if (!writer.contains(id) && std::ranges::find(island.inputs, id) == island.inputs.end())
        island.inputs.push_back(id);
    }
  }
  for (const ValueId id : partition.outputs) islands[sets.find_set(writer[id])].outputs.push_back(id);
  std::erase_if(islands, [](const Partition& island) { return island.units.empty(); });
  return islands;
}

}  // namespace neutrond::partition
