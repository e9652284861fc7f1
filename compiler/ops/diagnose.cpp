#include "compiler/ops/attempt.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/site.h"

namespace neutrond::ops {
namespace {

void add_unquantized_operands(const Site& site, std::vector<Reason>& reasons) {
  for (const ValueId id : tensors_in(site.node.arguments)) {
    if (site.graph[id].constant || site.quantized_constant(id) || site.is_exact(id)) continue;
    reasons.push_back(reason_for(kQuantizedInput, site.origin_of(id)));
  }
}

/// Who reads the result without quantizing it to int8.
std::optional<std::string> float_reader(const Context& context, ValueId result) {
  if (context.uses.is_output(result)) return "the caller";
  for (const int user : context.uses.users(result)) {
    if (!as_quantize(context.graph, context.graph.nodes[user])) return context.graph.nodes[user].name;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Reason> diagnose(Context& context, int index) {
  const Node& node = context.graph.nodes[index];
  if (node.delegate || is_dequantize(node)) return {};
  if (is_quantize(node)) return {reason_for(kQuantizedInput, "another kind of quantization")};

  std::vector<Reason> reasons;
  const Lowering* lowering = context.lowerings[index];
  if (!lowering) {
    const Exclusions& exclusions = context.policy.exclusions;
    if (const auto entry = exclusions.find(node.name); entry != exclusions.end())
      reasons.push_back(entry->second);
    reasons.push_back(is_known_operator(node.op)
                          ? reason_for(kWellFormed, fmt::format("{}.{}", node.op, node.overload))
                          : reason_for(kKnownOperator, node.op));
    return reasons;
  }

  Attempt attempt{
      .context = context, .unit = {.root = index}, .is_diagnosis = true, .has_made_up_parameters = true};
  Site site(attempt, index, node.outputs[0], lowering->fixed_output.value_or(Quantization{}), 0);
  site.lower(*lowering);
  for (auto& [culprit, reason] : attempt.violations) {
    if (culprit == index) reasons.push_back(std::move(reason));
  }
  add_unquantized_operands(site, reasons);
  if (const std::optional<std::string> reader = float_reader(context, node.outputs[0])) {
    reasons.push_back(reason_for(kQuantizedOutput, fmt::format("{} reads it unquantized", *reader)));
  }
  if (reasons.empty()) reasons.push_back(reason_for(kQuantizedOutput, "no int8 reader"));
  return reasons;
}

}  // namespace neutrond::ops
