#include "compiler/partition/place.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/npu/passes.h"
#include "compiler/partition/schedule.h"

namespace neutrond::partition {
namespace {

/// Copies a partition's steps, and only the tensors that they use.
npu::Network network_of(const Graph& graph, const ops::Lowered& lowered, const Partition& partition) {
  npu::Network network;
  std::unordered_map<npu::TensorId, npu::TensorId> copies;
  const auto copy_of = [&](npu::TensorId id) {
    const auto [entry, is_new] = copies.try_emplace(id);
    if (is_new) entry->second = network.tensors.add(lowered.tensors[id]);
    return entry->second;
  };
  const auto port = [&](ValueId id) {
    return npu::Port{copy_of(*lowered.tensor_of[index_of(id)]), graph.type(id).dim_order};
  };
  for (const ValueId id : partition.inputs) network.inputs.push_back(port(id));
  for (const ops::Unit* unit : partition.units) {
    for (npu::Step step : unit->steps) {
      for (npu::TensorId& input : step.inputs) input = copy_of(input);
      step.output = copy_of(step.output);
      network.steps.push_back(std::move(step));
    }
  }
  for (const ValueId id : partition.outputs) network.outputs.push_back(port(id));
  return network;
}

class Placer {
 public:
  Placer(const Graph& graph, const ops::Policy& policy, LayoutConversion layout_conversion)
      : graph_(graph),
        target_(policy.target),
        transpose_ports_on_cpu_(layout_conversion == LayoutConversion::cpu),
        lowered_(ops::lower(graph, Uses(graph), policy)) {}

  Result<Placed> run() && {
    std::vector<Stage> stages;
    for (bool changed = true; changed;) {
      stages = schedule(graph_, lowered_.units, target_.max_ports);
      ASSIGN_OR_RETURN(changed, give_up_idle_islands(stages));
    }

    placed_.graph = {.name = graph_.name,
                     .values = graph_.values,
                     .inputs = graph_.inputs,
                     .outputs = graph_.outputs,
                     .input_spec = graph_.input_spec,
                     .output_spec = graph_.output_spec,
                     .interface = graph_.interface};
    placed_.verdicts.resize(graph_.nodes.size());
    for (const Stage& stage : stages) {
      for (const int index : stage.cpu_nodes) {
        placed_.graph.nodes.push_back(graph_.nodes[index]);
        placed_.verdicts[index].on_cpu = true;
        placed_.verdicts[index].reasons = std::move(lowered_.reasons[index]);
      }
      for (const Partition& partition : stage.partitions) {
        ASSIGN_OR_RETURN(npu::Network network, laid_out(partition));
        add_call(partition);
        placed_.models.push_back(litert::to_model(network, transpose_ports_on_cpu_));
        placed_.networks.push_back(std::move(network));
      }
    }
    return std::move(placed_);
  }

 private:
  Result<npu::Network> laid_out(const Partition& partition) const {
    npu::Network network = network_of(graph_, lowered_, partition);
    RETURN_IF_ERROR(npu::run_passes(network, target_));
    return network;
  }

  static bool always_computes(const Partition& partition) {
    return std::ranges::any_of(partition.units, [](const ops::Unit* unit) {
      return std::ranges::any_of(unit->steps, &npu::Step::always_computes);
    });
  }

  /// Whether views and transposes amount to anything shows only after layout. Returns whether it gave up
  /// any units, which invalidates the stages.
  Result<bool> give_up_idle_islands(const std::vector<Stage>& stages) {
    std::vector<bool> is_idle(graph_.nodes.size());
    for (const Stage& stage : stages) {
      for (const Partition& partition : stage.partitions) {
        for (const Partition& island : islands_of(graph_, partition)) {
          if (always_computes(island)) continue;
          ASSIGN_OR_RETURN(const npu::Network network, laid_out(island));
          if (litert::to_model(network, transpose_ports_on_cpu_).computes()) continue;
          for (const ops::Unit* unit : island.units) {
            is_idle[unit->root] = true;
            for (const int index : unit->nodes) {
              lowered_.reasons[index] = {
                  ops::reason_for(ops::kComputes, "the converter would optimise it away")};
            }
          }
        }
      }
    }
    return std::erase_if(lowered_.units, [&](const ops::Unit& unit) { return is_idle[unit.root]; }) > 0;
  }

  /// The runtime takes only two dim orders. For any other, the call gets a contiguous twin of the same
  /// bytes, and the permutation between the two leaves no instruction.
  std::optional<ValueId> add_twin_if_needed(ValueId id) {
    const TensorType type = graph_.type(id);
    if (type.is_contiguous() || litert::is_channels_last_port(type.shape, type.dim_order))
      return std::nullopt;
    return placed_.graph.add_value(TensorType::contiguous(type.dtype, permuted(type.shape, type.dim_order)));
  }

  static Node permutation(const std::string& name, ValueId from, const Axes& axes, ValueId to) {
    return {.name = name,
            .op = "aten::permute_copy",
            .overload = "out",
            .arguments = {from, IntList(axes.begin(), axes.end())},
            .outputs = {to}};
  }

  void add_call(const Partition& partition) {
    const int number = static_cast<int>(placed_.models.size());
    std::vector<Node>& nodes = placed_.graph.nodes;
    Node call{.name = fmt::format("partition {}", number), .delegate = std::make_shared<Delegate>()};
    for (const ValueId id : partition.inputs) {
      const std::optional<ValueId> twin = add_twin_if_needed(id);
      if (twin) nodes.push_back(permutation(call.name, id, graph_.type(id).dim_order, *twin));
      call.arguments.emplace_back(twin.value_or(id));
    }
    std::vector<Node> after;
    for (const ValueId id : partition.outputs) {
      const std::optional<ValueId> twin = add_twin_if_needed(id);
      if (twin) after.push_back(permutation(call.name, *twin, inverse(graph_.type(id).dim_order), id));
      call.outputs.push_back(twin.value_or(id));
    }
    nodes.push_back(std::move(call));
    std::ranges::move(after, std::back_inserter(nodes));

    for (const ops::Unit* unit : partition.units) {
      for (const int index : unit->nodes) placed_.verdicts[index].partition = number;
      for (const auto& [index, rewrite] : unit->rewrites) placed_.verdicts[index].rewrites.push_back(rewrite);
    }
  }

  const Graph& graph_;
  const Target& target_;
  bool transpose_ports_on_cpu_;
  ops::Lowered lowered_;
  Placed placed_;
};

}  // namespace

Result<Placed> place(const Graph& graph, const ops::Policy& policy, LayoutConversion layout_conversion) {
  return Placer(graph, policy, layout_conversion).run();
}

}  // namespace neutrond::partition
