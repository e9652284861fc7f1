#include "compiler/cost/order.h"

#include <utility>

#include "compiler/cost/npu.h"
#include "compiler/executorch/memory_plan.h"
#include "compiler/fit/fit.h"
#include "compiler/fit/timeline.h"
#include "compiler/graph/uses.h"

namespace neutrond::fit {
namespace {

/// Steps that the converter folds into one stay together.
std::optional<Network> reordered(const Network& network) {
  const Timeline timeline(network);
  std::vector<cost::Buffer> buffers(network.tensors.size());
  for (size_t i = 0; i < buffers.size(); ++i) buffers[i].bytes = timeline[static_cast<TensorId>(i)].bytes;
  std::vector<cost::Task> tasks;
  std::vector<int> task_of;
  for (int index = 0; index < timeline.size(); ++index) {
    if (timeline.may_cut(index)) tasks.emplace_back();
    task_of.push_back(static_cast<int>(tasks.size()) - 1);
    const Step& step = network.steps[index];
    for (const TensorId id : step.inputs) {
      const int writer = timeline[id].writer;
      if (writer < 0 || task_of[writer] == task_of[index]) continue;
      tasks.back().after.push_back(task_of[writer]);
      tasks.back().reads.push_back(static_cast<int>(timeline[id].owner));
    }
    if (!timeline.at(index).is_view) tasks.back().writes.push_back(static_cast<int>(step.output));
  }
  const auto order = cost::order_with_lower_peak(std::move(tasks), buffers);
  if (!order) return std::nullopt;

  Network result{network.tensors, {}, network.inputs, network.outputs};
  for (const int task : *order) {
    for (const int& member : std::ranges::equal_range(task_of, task))
      result.steps.push_back(network.steps[&member - task_of.data()]);
  }
  return result;
}

/// Each partition depends on the one before or shares its stage, so they keep their order. Nothing moves
/// across a node that may have effects.
void order_nodes(Graph& graph) {
  const MemoryPlan plan = plan_memory(graph, false);
  std::vector<cost::Buffer> buffers(graph.values.size());
  for (const ValueId id : plan.owners) {
    if (plan.home_of(id).memory == Memory::arena && !graph[id].is_state)
      buffers[index_of(id)].bytes = padded_size(graph.type(id).bytes());
  }
  for (const ValueId id : tensors_in(graph.outputs)) buffers[index_of(plan.owner_of(id))].lasts = true;

  std::vector<cost::Task> tasks(graph.nodes.size());
  std::vector<int> writers(graph.values.size(), -1);
  int last_call = -1;
  int barrier = -1;
  for (int index = 0; index < std::ssize(tasks); ++index) {
    const Node& node = graph.nodes[index];
    cost::Task& task = tasks[index];
    const auto follow = [&](int earlier) {
      if (earlier >= 0) task.after.push_back(earlier);
    };
    follow(barrier);
    if (partition::is_partition(node)) {
      follow(std::exchange(last_call, index));
    } else if (!is_pure(node)) {
      while (++barrier < index) follow(barrier);
    }
    for (const ValueId id : tensors_in(node.arguments)) {
      follow(writers[index_of(id)]);
      task.reads.push_back(static_cast<int>(plan.owner_of(id)));
    }
    for (const ValueId id : node.outputs) {
      writers[index_of(id)] = index;
      if (plan.owner_of(id) == id) task.writes.push_back(static_cast<int>(id));
    }
  }
  const auto order = cost::order_with_lower_peak(std::move(tasks), buffers);
  if (!order) return;
  std::vector<Node> given = std::exchange(graph.nodes, {});
  for (const int index : *order) graph.nodes.push_back(given[index]);
  if (plan_memory(graph, false).arena_bytes >= plan.arena_bytes) graph.nodes = std::move(given);
}

}  // namespace

void order_for_memory(partition::Placed& placed, const Options& options) {
  for (size_t i = 0; i < placed.models.size(); ++i) {
    std::optional<Network> network = reordered(placed.networks[i]);
    if (!network) continue;
    // Only the model has the transposes.
    litert::Model model = litert::to_model(*network, options.layout_conversion == LayoutConversion::cpu);
    if (cost::scratch_bytes(model) >= cost::scratch_bytes(placed.models[i])) continue;
    placed.networks[i] = *std::move(network);
    placed.models[i] = std::move(model);
  }
  order_nodes(placed.graph);
}

}  // namespace neutrond::fit
