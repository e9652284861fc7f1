#include "compiler/timing.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "compiler/cost/time.h"
#include "compiler/graph/quantizers.h"

namespace neutrond {
namespace {

class Timer {
 public:
  Timer(const Graph& simplified, const ListedNodes& listed, Report& report)
      : simplified_(simplified),
        listed_(listed),
        report_(report),
        timing_(report.methods.back().estimated_time) {
    find_owners();
  }

  void add_partition(const litert::Model& model, StepReport& step) {
    PartitionReport& partition = report_.partitions[step.partition.value_or(0)];
    const std::vector<TimeEstimate> times = cost::operator_times(model);
    for (size_t i = 0; i < times.size(); ++i) {
      LiteRtOperator& op = partition.operators[i];
      op.estimated_seconds = times[i].seconds;
      if (times[i].seconds == 0) continue;
      if (!cost::is_measured(model.operators[i].code)) unmeasured_[op.name] += times[i].seconds;
      if (const std::optional<int> node = busiest_of(op.nodes))
        report_.nodes[*node].estimated_time += times[i];
    }
    const TimeEstimate npu = cost::npu_time(times);
    const TimeEstimate transposition = cost::transposition_time(model);
    if (transposition.seconds > 0) unmeasured_["the runtime's transposing"] += transposition.seconds;
    timing_.npu += npu;
    timing_.conversions += transposition;
    partition.estimated_time = npu + transposition;
    step.estimated_seconds = partition.estimated_time.seconds;
  }

  void add_call(const Graph& graph, const Node& node, StepReport& step) {
    step.owner = owner_of(node.name);
    if (node.delegate) {
      ++timing_.uncounted_calls;
      return;
    }
    const TimeEstimate time = cost::kernel_time(graph, node);
    const std::optional<int> own = working_node(node.name);
    if (own && is_on_cpu(own)) {
      report_.nodes[*own].estimated_time += time;
      timing_.cpu += time;
    } else {
      step.is_conversion = true;
      timing_.conversions += time;
    }
    step.estimated_seconds = time.seconds;
    unmeasured_[step.kernel] += time.seconds;
  }

  void finish() {
    timing_.clock_hz = cost::kClockHz;
    for (const auto& [name, seconds] : unmeasured_) {
      timing_.unmeasured_operators.push_back(name);
      timing_.unmeasured_seconds += seconds;
    }
    std::ranges::stable_sort(timing_.unmeasured_operators, std::greater(),
                             [&](const std::string& name) { return unmeasured_.at(name); });
  }

 private:
  std::optional<int> working_node(std::string_view name) const {
    const auto entry = listed_.find(name);
    if (entry == listed_.end() || report_.nodes[entry->second].placement == Placement::removed) return {};
    return entry->second;
  }

  bool is_on_cpu(std::optional<int> node) const {
    return node && report_.nodes[*node].placement == Placement::cpu;
  }

  std::optional<int> owner_of(std::string_view name) const {
    if (const std::optional<int> own = working_node(name)) return own;
    const auto owner = owners_.find(name);
    return owner == owners_.end() ? std::nullopt : owner->second;
  }

  /// The one with most products, or else the last.
  std::optional<int> busiest_of(const std::vector<std::string>& names) const {
    std::optional<int> busiest;
    for (const std::string& name : names) {
      const std::optional<int> node = owner_of(name);
      if (node && (!busiest ||
                   report_.nodes[*node].multiply_accumulates >= report_.nodes[*busiest].multiply_accumulates))
        busiest = node;
    }
    return busiest;
  }

  /// A conversion belongs to the node that wrote its operand. One that dequantizes for the CPU, or that
  /// converts an input, belongs to a reader.
  void find_owners() {
    std::vector<std::optional<int>> writer(simplified_.values.size());
    std::vector<std::optional<int>> reader(simplified_.values.size());
    const auto first_writer = [&](const Node& node) -> std::optional<int> {
      for (const ValueId id : tensors_in(node.arguments)) {
        if (writer[index_of(id)]) return writer[index_of(id)];
      }
      return std::nullopt;
    };
    for (const Node& node : simplified_.nodes) {
      const std::optional<int> own = working_node(node.name);
      const std::optional<int> source = own ? own : first_writer(node);
      for (const ValueId id : node.outputs) writer[index_of(id)] = source;
    }
    for (const Node& node : std::views::reverse(simplified_.nodes)) {
      std::optional<int> next = working_node(node.name);
      if (!next && !node.outputs.empty()) {
        next = reader[index_of(node.outputs[0])];
        const std::optional<int> before = writer[index_of(node.outputs[0])];
        owners_[node.name] = !before || (is_dequantize(node) && is_on_cpu(next)) ? next : before;
      }
      for (const ValueId id : tensors_in(node.arguments)) {
        if (next && (is_on_cpu(next) || !is_on_cpu(reader[index_of(id)]))) reader[index_of(id)] = next;
      }
    }
  }

  const Graph& simplified_;
  const ListedNodes& listed_;
  Report& report_;
  Timing& timing_;
  std::unordered_map<std::string_view, std::optional<int>> owners_;  // Of the nodes that are not listed.
  std::map<std::string, double> unmeasured_;
};

}  // namespace

void add_times(const Graph& simplified, const partition::Placed& placed, const std::vector<bool>& elided,
               const ListedNodes& listed, Report& report) {
  Timer timer(simplified, listed, report);
  auto step = report.methods.back().steps.begin();
  auto model = placed.models.begin();
  for (size_t i = 0; i < placed.graph.nodes.size(); ++i) {
    if (elided[i]) continue;
    if (step->partition) {
      timer.add_partition(*model++, *step++);
    } else {
      timer.add_call(placed.graph, placed.graph.nodes[i], *step++);
    }
  }
  timer.finish();
}

}  // namespace neutrond
