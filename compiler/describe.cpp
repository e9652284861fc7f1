#include "compiler/describe.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/cost/cost.h"
#include "compiler/cost/npu.h"
#include "compiler/graph/integer_steps.h"
#include "compiler/graph/quantizers.h"
#include "compiler/ops/rule.h"
#include "compiler/timing.h"

namespace neutrond {
namespace {

/// How the rule quantization.neighbour ends what it has seen.
constexpr const char* kOnCpu = " is on the CPU";

template <typename T>
void add_once(std::vector<T>& items, T item) {
  if (std::ranges::find(items, item) == items.end()) items.push_back(std::move(item));
}

class Describer {
 public:
  Describer(const Graph& simplified, const partition::Placed& placed, Report& report)
      : simplified_(simplified),
        placed_(placed),
        report_(report),
        first_partition_(report.partitions.size()) {}

  void list_nodes(const Graph& original) {
    const std::unordered_set<std::string_view> requantizing = requantizing_nodes();
    const std::unordered_set<std::string_view> on_integers = integer_conversions(simplified_);
    const auto converts = [&](const Node& node) {
      return is_quantize(node) || is_dequantize(node) || on_integers.contains(node.name);
    };
    // For each value, the listed node that it comes from, through any that are not listed.
    std::vector<std::optional<int>> origin(original.values.size());
    for (const Node& node : original.nodes) {
      std::vector<int> predecessors;
      for (const ValueId id : tensors_in(node.arguments)) {
        if (origin[index_of(id)]) predecessors.push_back(*origin[index_of(id)]);
      }
      std::ranges::sort(predecessors);
      predecessors.erase(std::ranges::unique(predecessors).begin(), predecessors.end());

      std::optional<int> entry = predecessors.empty() ? std::nullopt : std::optional(predecessors[0]);
      if (!converts(node) || requantizing.contains(node.name)) {
        entry = add_entry(original, node);
        report_.nodes.back().predecessors = std::move(predecessors);
      }
      for (const ValueId id : node.outputs) origin[index_of(id)] = entry;
    }
    // The options add copies for channels-last inputs and outputs.
    for (const Node& node : simplified_.nodes) {
      if (!converts(node) && !entries_.contains(node.name)) add_entry(simplified_, node);
    }
  }

  void record_verdicts(const MethodNeeds& needs) {
    std::unordered_set<std::string_view> elided;
    for (size_t i = 0; i < needs.elided.size(); ++i) {
      if (needs.elided[i]) elided.insert(placed_.graph.nodes[i].name);
    }
    for (size_t i = 0; i < simplified_.nodes.size(); ++i) {
      const Node& node = simplified_.nodes[i];
      const partition::Verdict& verdict = placed_.verdicts[i];
      NodeReport* entry = entry_of(node);
      if (!entry) continue;
      if (node.delegate) {
        entry->placement = Placement::other_delegate;
      } else if (verdict.on_cpu && !elided.contains(node.name)) {
        entry->placement = Placement::cpu;
        entry->reasons = verdict.reasons;
      } else if (verdict.partition) {
        entry->placement = Placement::npu;
        entry->partition = first_partition_ + *verdict.partition;
        for (const std::string_view rewrite : verdict.rewrites)
          add_once(entry->rewrites, std::string(rewrite));
      }
    }
    credit_rewrites_of_unlisted_nodes();
    pass_on_hidden_causes();
  }

  void list_partitions() {
    for (const litert::Model& model : placed_.models) {
      PartitionReport partition{.method = simplified_.name,
                                .inputs = ports_of(model, model.inputs),
                                .outputs = ports_of(model, model.outputs),
                                .weight_bytes = model.weight_bytes(),
                                .transposed_bytes = model.transposed_bytes(),
                                .transposition_buffer_bytes = model.cpu_transposed_bytes()};
      const std::vector<int64_t> live = cost::live_bytes(model);
      for (size_t i = 0; i < live.size(); ++i) {
        const litert::Model::Operator& op = model.operators[i];
        partition.operators.push_back(
            {name_of(op.code), names_of(op.nodes), model.tensors[op.output].name, live[i]});
        partition.estimated_scratch_bytes = std::max(partition.estimated_scratch_bytes, live[i]);
      }
      report_.partitions.push_back(std::move(partition));
    }
  }

  void list_steps(const MethodNeeds& needs) {
    int partition = first_partition_;
    for (size_t i = 0; i < placed_.graph.nodes.size(); ++i) {
      if (needs.elided[i]) continue;
      const Node& node = placed_.graph.nodes[i];
      StepReport& step = report_.methods.back().steps.emplace_back();
      step.live_bytes = needs.live_bytes[i];
      if (partition::is_partition(node)) {
        count_runtime_buffers(node, report_.partitions[partition]);
        step.partition = partition++;
      } else {
        step.node = node.name;
        step.kernel = needs.node_kernels[i];
        step.temp_pool_bytes = cost::node_bytes(placed_.graph, node);
      }
    }
    add_times(simplified_, placed_, needs.elided, entries_, report_);
  }

 private:
  void count_runtime_buffers(const Node& call, PartitionReport& partition) const {
    std::vector<bool> channels_last;
    for (const auto* ports : {&partition.inputs, &partition.outputs}) {
      for (const Port& port : *ports) channels_last.push_back(port.channels_last);
    }
    partition.runtime_buffer_bytes = cost::call_bytes(placed_.graph, call, channels_last);
  }

  std::unordered_set<std::string_view> requantizing_nodes() const {
    std::vector<bool> is_dequantized(simplified_.values.size());
    std::unordered_set<std::string_view> names;
    for (const Node& node : simplified_.nodes) {
      for (const ValueId id : node.outputs) is_dequantized[index_of(id)] = is_dequantize(node);
      if (!is_quantize(node)) continue;
      const TensorList operands = tensors_in(node.arguments);
      if (!operands.empty() && is_dequantized[index_of(operands[0])]) names.insert(node.name);
    }
    return names;
  }

  int add_entry(const Graph& graph, const Node& node) {
    NodeReport entry{.method = graph.name,
                     .name = node.name,
                     .op = node.delegate ? node.delegate->backend : node.op,
                     .placement = Placement::removed,
                     .multiply_accumulates = cost::multiply_accumulates(graph, node)};
    for (const ValueId id : node.outputs) entry.results.push_back(graph.type(id));
    if (node.source) entry.source = *node.source;
    report_.nodes.push_back(std::move(entry));
    return entries_[node.name] = static_cast<int>(report_.nodes.size() - 1);
  }

  NodeReport* entry_of(const Node& node) {
    const auto entry = entries_.find(node.name);
    return entry == entries_.end() ? nullptr : &report_.nodes[entry->second];
  }

  /// What a quantize node that is not listed needed goes to the node before it.
  void credit_rewrites_of_unlisted_nodes() {
    std::vector<NodeReport*> writer(simplified_.values.size());
    for (size_t i = 0; i < simplified_.nodes.size(); ++i) {
      const Node& node = simplified_.nodes[i];
      NodeReport* entry = entry_of(node);
      for (const ValueId id : node.outputs) writer[index_of(id)] = entry;
      if (entry || placed_.verdicts[i].rewrites.empty()) continue;
      NodeReport* before = writer[index_of(tensors_in(node.arguments)[0])];
      for (const std::string_view rewrite : placed_.verdicts[i].rewrites) {
        if (before) add_once(before->rewrites, std::string(rewrite));
      }
    }
  }

  /// A view can keep its neighbours on the CPU and yet call no kernel, so that the report shows no reason for
  /// it. The first of those neighbours takes over its reasons, and the others name that one.
  void pass_on_hidden_causes() {
    std::unordered_map<std::string_view, const Node*> hidden;
    for (size_t i = 0; i < simplified_.nodes.size(); ++i) {
      const Node& node = simplified_.nodes[i];
      const NodeReport* entry = entry_of(node);
      if (!placed_.verdicts[i].reasons.empty() && (!entry || entry->placement != Placement::cpu))
        hidden.emplace(node.name, &node);
    }
    std::unordered_map<const Node*, std::string> heirs;
    for (const Node& node : simplified_.nodes) {
      NodeReport* entry = entry_of(node);
      while (entry && !entry->reasons.empty() && entry->reasons[0].rule == ops::kNeighbour.id) {
        const std::string& seen = entry->reasons[0].seen;
        const auto named = hidden.find(std::string_view(seen).substr(0, seen.rfind(kOnCpu)));
        if (named == hidden.end()) break;
        const Node* cause = named->second;
        const auto [heir, is_first] = heirs.try_emplace(cause, node.name);
        if (!is_first) {
          entry->reasons[0].seen = heir->second + kOnCpu;
          break;
        }
        entry->reasons = placed_.verdicts[cause - simplified_.nodes.data()].reasons;
        for (Reason& reason : entry->reasons) {
          if (reason.rule != ops::kNeighbour.id)
            reason.seen += fmt::format("{}in {} beside it", reason.seen.empty() ? "" : ", ", cause->name);
        }
      }
    }
  }

  /// In execution order, so that the last is the one whose value the operator writes.
  std::vector<std::string> names_of(std::vector<int> nodes) {
    std::ranges::sort(nodes);
    std::vector<std::string> names;
    for (const int index : nodes) {
      if (entry_of(simplified_.nodes[index])) add_once(names, simplified_.nodes[index].name);
    }
    if (names.empty()) names.push_back(simplified_.nodes[nodes.back()].name);
    return names;
  }

  static std::vector<Port> ports_of(const litert::Model& model,
                                    const std::vector<litert::Model::Port>& ports) {
    std::vector<Port> result;
    for (const litert::Model::Port& port : ports) {
      const litert::Model::Tensor& tensor = model.tensors[port.tensor];
      result.push_back(
          {tensor.name, tensor.shape, {tensor.scales[0], tensor.zero_point}, port.channels_last});
    }
    return result;
  }

  const Graph& simplified_;
  const partition::Placed& placed_;
  Report& report_;
  int first_partition_;
  ListedNodes entries_;
};

}  // namespace

void describe(const Graph& original, const Graph& simplified, const partition::Placed& placed,
              const MethodNeeds& needs, Report& report) {
  Describer describer(simplified, placed, report);
  describer.list_nodes(original);
  describer.record_verdicts(needs);
  describer.list_partitions();
  describer.list_steps(needs);
  for (const std::string& kernel : needs.kernels) add_once(report.cpu_kernels, kernel);
  std::ranges::sort(report.cpu_kernels);
}

}  // namespace neutrond
