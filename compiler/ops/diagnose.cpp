#include "compiler/ops/registry.h"
#include "compiler/ops/state.h"

namespace neutrond::ops {
namespace {

void add_unquantized_operands(const Context& ctx, std::vector<Reason>& reasons) {
  for (const ValueId id : tensors_in(ctx.node.arguments)) {
    if (ctx.graph[id].constant || ctx.quantized_constant(id) || ctx.is_exact(id)) continue;
    reasons.push_back(reason_for(kQuantizedInput, ctx.origin_of(id)));
  }
}

/// Who reads the result without quantizing it to int8.
std::optional<std::string> float_reader(const GraphState& state, ValueId result) {
  if (state.uses.is_output(result)) return "the caller";
  for (const int user : state.uses.users(result)) {
    if (!as_quantize(state.graph, state.graph.nodes[user])) return state.graph.nodes[user].name;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Reason> diagnose(GraphState& state, int index) {
  const Node& node = state.graph.nodes[index];
  if (node.delegate || is_dequantize(node)) return {};
  if (is_quantize(node)) return {reason_for(kQuantizedInput, "another kind of quantization")};

  std::vector<Reason> reasons;
  const Operator* row = state.rows[index];
  if (!row) {
    const Exclusions& exclusions = state.policy.exclusions;
    if (const auto entry = exclusions.find(node.name); entry != exclusions.end())
      reasons.push_back(entry->second);
    reasons.push_back(is_known_operator(node.op)
                          ? reason_for(kWellFormed, fmt::format("{}.{}", node.op, node.overload))
                          : reason_for(kKnownOperator, node.op));
    return reasons;
  }

  PendingUnit pending{
      .state = state, .unit = {.root = index}, .is_diagnosis = true, .has_made_up_parameters = true};
  Context ctx(pending, index, node.outputs[0], row->result.fixed_output.value_or(Quantization{}), 0);
  ctx.lower();
  for (auto& [culprit, reason] : pending.violations) {
    if (culprit == index) reasons.push_back(std::move(reason));
  }
  add_unquantized_operands(ctx, reasons);
  if (const std::optional<std::string> reader = float_reader(state, node.outputs[0])) {
    reasons.push_back(reason_for(kQuantizedOutput, fmt::format("{} reads it unquantized", *reader)));
  }
  if (reasons.empty()) reasons.push_back(reason_for(kQuantizedOutput, "no int8 reader"));
  return reasons;
}

}  // namespace neutrond::ops
