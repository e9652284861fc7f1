#include "compiler/ops/lower.h"

#include <algorithm>
#include <set>

#include "compiler/graph/parameters.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/state.h"

namespace neutrond::ops {
namespace {

/// What rounding the tensors without parameters may cost, in steps of a unit's result.
constexpr double kSlackInSteps = 2;

class GraphLowerer {
 public:
  GraphLowerer(const Graph& graph, const Uses& uses, const Policy& policy)
      : graph_(graph),
        uses_(uses),
        state_{graph, uses, policy, infer_parameters(graph)},
        was_tried_(graph.nodes.size()) {
    state_.lowered.tensor_of.resize(graph.values.size());
    state_.lowered.reasons.resize(graph.nodes.size());
    int epoch = 0;
    for (const Node& node : graph.nodes) {
      state_.rows.push_back(find_operator(graph, node));
      state_.epoch.push_back(is_pure(node) ? epoch : ++epoch);
    }
  }

  Lowered run() && {
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      const Node& node = graph_.nodes[index];
      if (const std::optional<Quantizer> quantize = as_quantize(graph_, node)) {
        try_quantize(index, *quantize);
      } else if (int8_movement_of(graph_, node)) {
        try_movement(index);
      }
    }
    give_up_what_the_cpu_needs();
    return std::move(state_.lowered);
  }

 private:
  void try_quantize(int index, const Quantizer& quantize) {
    const std::optional<int> source = uses_.producer(quantize.source);
    if (!source) return;
    const Node& before = graph_.nodes[*source];
    if (!is_dequantize(before) && !state_.rows[*source]) return;

    PendingUnit pending{state_, {.root = index}};
    const Quantization out = quantize.parameters;
    Context ctx(pending, index, graph_.nodes[index].outputs[0], out, kSlackInSteps * out.scale);
    if (element_count(ctx.shape) == 0) return;
    TensorId result = ctx.like_result(quantize.source);
    if (!is_dequantize(before)) ctx.absorb(before);
    result = ctx.clip(result, {out.real(quantize.low), out.real(quantize.high)});
    conclude(pending, {as_new_tensor(ctx, pending, result)});
  }

  void try_movement(int index) {
    const Node& node = graph_.nodes[index];
    const std::optional<Quantization> out = state_.parameters[index_of(node.outputs[0])];
    if (!state_.rows[index]) return;
    PendingUnit pending{state_, {.root = index}};
    std::vector<TensorId> results;
    for (const ValueId output : node.outputs) {
      Context ctx(pending, index, output, out.value_or(Quantization{}), 0);
      if (!out) ctx.refuse(kQuantizedInput, "int8 without a scale");
      if (!ctx.fits_ports() || !out) break;
      results.push_back(as_new_tensor(ctx, pending, ctx.lower()));
    }
    conclude(pending, results);
  }

  /// A unit may come to nothing, but its result still needs a tensor of its own.
  static TensorId as_new_tensor(Context& ctx, const PendingUnit& pending, TensorId result) {
    const TensorType& type = ctx.graph.type(ctx.result);
    if (type.rank() > kMaxTransposeRank && !type.is_contiguous()) {
      ctx.refuse(npu::kRank, std::to_string(type.rank()), std::to_string(kMaxTransposeRank));
    }
    const std::vector<npu::Step>& steps = pending.unit.steps;
    if (!steps.empty() && steps.back().output == result) return result;
    return ctx.add({Code::reshape}, {result}, ctx.out, ctx.shape);
  }

  void conclude(PendingUnit& pending, const std::vector<TensorId>& results) {
    Unit& unit = pending.unit;
    std::set<ValueId> seen;
    const auto is_repeat = [&](ValueId id) { return !seen.insert(id).second; };
    unit.inputs.erase(std::ranges::remove_if(unit.inputs, is_repeat).begin(), unit.inputs.end());
    std::ranges::sort(unit.nodes);
    unit.nodes.erase(std::ranges::unique(unit.nodes).begin(), unit.nodes.end());
    if (const int64_t limit = state_.policy.target.max_ports; std::ssize(unit.inputs) > limit) {
      pending.violations.emplace_back(
          unit.nodes.front(),
          reason_for(npu::kPorts, std::to_string(unit.inputs.size()), std::to_string(limit)));
    }
    for (const int index : unit.nodes) was_tried_[index] = true;

    if (pending.violations.empty()) {
      const TensorList& outputs = graph_.nodes[unit.root].outputs;
      for (size_t i = 0; i < outputs.size(); ++i) state_.lowered.tensor_of[index_of(outputs[i])] = results[i];
      attribute_idle_nodes(unit);
      state_.lowered.units.push_back(std::move(unit));
      return;
    }
    // A quantize node is in the report only if it requantizes. Otherwise the node before it takes the blame.
    const auto listed = [&](int index) {
      return index == unit.root && unit.nodes.size() > 1 ? unit.nodes.rbegin()[1] : index;
    };
    const int culprit = listed(pending.violations.front().first);
    for (auto& [index, reason] : pending.violations) record(listed(index), std::move(reason));
    for (const int index : unit.nodes) blame_neighbour(index, culprit);
  }

  /// A node that came to nothing, such as a ReLU that the result's range implies, joins the last step.
  static void attribute_idle_nodes(Unit& unit) {
    std::set<int> idle(unit.nodes.begin(), unit.nodes.end());
    for (const npu::Step& step : unit.steps) {
      for (const int index : step.nodes) idle.erase(index);
    }
    unit.steps.back().nodes.insert(unit.steps.back().nodes.end(), idle.begin(), idle.end());
  }

  void record(int index, Reason reason) {
    std::vector<Reason>& reasons = state_.lowered.reasons[index];
    const auto is_same = [&](const Reason& other) {
      return other.rule == reason.rule && other.seen == reason.seen;
    };
    constexpr size_t kMostReasons = 16;
    if (reasons.size() < kMostReasons && std::ranges::none_of(reasons, is_same))
      reasons.push_back(std::move(reason));
  }

  void blame_neighbour(int index, int culprit) {
    if (!state_.lowered.reasons[index].empty()) return;
    record(index, reason_for(kNeighbour, fmt::format("{} is on the CPU", graph_.nodes[culprit].name)));
  }

  /// A float node whose result the CPU reads must run there, and running it twice would gain nothing.
  void give_up_what_the_cpu_needs() {
    std::vector<Unit>& units = state_.lowered.units;
    std::vector<std::vector<int>> units_of(graph_.nodes.size());
    for (int i = 0; i < std::ssize(units); ++i) {
      for (const int index : units[i].nodes) units_of[index].push_back(i);
    }
    std::vector<bool> on_cpu(graph_.nodes.size());
    std::vector<int> pending;
    const auto send_to_cpu = [&](int index) {
      if (!on_cpu[index]) pending.push_back(index);
      on_cpu[index] = true;
    };
    const auto read_on_cpu = [&](ValueId id, std::string_view reader) {
      const std::optional<int> source = uses_.producer(id);
      if (!source || on_cpu[*source] || units[units_of[*source][0]].root == *source) return;
      record(*source, reason_for(kQuantizedOutput, fmt::format("{} reads it unquantized", reader)));
      send_to_cpu(*source);
    };

    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      if (units_of[index].empty()) send_to_cpu(index);
      if (was_tried_[index]) continue;
      for (Reason& reason : diagnose(state_, index)) record(index, std::move(reason));
    }
    for (const ValueId id : tensors_in(graph_.outputs)) read_on_cpu(id, "the caller");
    std::vector<bool> given_up(units.size());
    while (!pending.empty()) {
      const int index = pending.back();
      pending.pop_back();
      for (const int unit : units_of[index]) {
        if (given_up[unit]) continue;
        given_up[unit] = true;
        for (const int member : units[unit].nodes) {
          blame_neighbour(member, index);
          send_to_cpu(member);
        }
      }
      for (const ValueId id : tensors_in(graph_.nodes[index].arguments))
        read_on_cpu(id, graph_.nodes[index].name);
    }
    std::erase_if(units, [&](const Unit& unit) { return on_cpu[unit.root]; });
  }

  const Graph& graph_;
  const Uses& uses_;
  GraphState state_;
  std::vector<bool> was_tried_;
};

}  // namespace

Lowered lower(const Graph& graph, const Uses& uses, const Policy& policy) {
  return GraphLowerer(graph, uses, policy).run();
}

Reason reason_for(const Rule& rule, std::string seen, std::string limit) {
  return {std::string(rule.id), std::string(rule.demand), std::move(seen), std::move(limit),
          std::string(rule.remedy)};
}

}  // namespace neutrond::ops
