#include "compiler/ops/context.h"

#include "compiler/ops/curve.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/state.h"

namespace neutrond::ops {

Context::Context(PendingUnit& pending, int index, ValueId result, Quantization out, double slack)
    : Call(pending.state.graph.nodes[index],
           pending.state.rows[index] ? pending.state.rows[index]->schema : Schema()),
      Builder(pending.state.policy.target, pending.state.lowered.tensors, pending.unit.steps),
      graph(pending.state.graph),
      result(result),
      shape(graph.type(result).shape),
      out(out),
      slack(slack),
      pending_(pending) {
  join(index);
}

void Context::join(int index) {
  nodes.push_back(index);
  pending_.unit.nodes.push_back(index);
  const Exclusions& exclusions = pending_.state.policy.exclusions;
  if (const auto entry = exclusions.find(graph.nodes[index].name); entry != exclusions.end()) {
    pending_.violations.emplace_back(index, entry->second);
  }
}

void Context::absorb(const Node& other) { join(static_cast<int>(&other - graph.nodes.data())); }

TensorId Context::lower() {
  const Operator& row = *pending_.state.rows[nodes[0]];
  if (!fits_ports()) return stand_in();
  TensorList values = {result};
  if (!row.schema.takes_any_arguments()) {
    for (const ValueId id : tensors_in(node.arguments)) values.push_back(id);
    if (result != node.outputs[0]) return malformed("a use of its second result");
  }
  for (const ValueId id : values) {
    if (!check_size(shape_of(id))) return stand_in();
  }
  const size_t violations = pending_.violations.size();
  const std::optional<Curve> curve = curve_to(*this, result);
  const TensorId built = curve ? lower_curve(*this, *curve) : row.lower(*this);
  if (shape_of(built) == shape && parameters_of(built) == out) return built;
  if (pending_.violations.size() > violations) return stand_in();
  return malformed(fmt::format("a result of shape {}, where the arguments give {}", to_text(shape),
                               to_text(shape_of(built))));
}

bool Context::is_used(ValueId id) const { return pending_.state.uses.is_used(id); }

void Context::record(const Rule& rule, const std::string& seen, const std::string& limit) {
  if (pending_.has_made_up_parameters && rule.is_numeric) return;
  pending_.violations.emplace_back(nodes[0], reason_for(rule, seen, limit));
}

void Context::afford(const Rule& rule, double error, double tolerance) {
  if (error <= tolerance) return;
  refuse(rule, fmt::format("an error of {:.3g}", error), fmt::format("{:.3g}", tolerance));
}

bool Context::fits_ports() { return at_most(npu::kPorts, static_cast<double>(node.outputs.size())); }

TensorId Context::malformed(const std::string& seen) {
  refuse(kWellFormed, seen);
  return stand_in();
}

bool Context::may_rewrite() const { return pending_.state.policy.rewrites; }

void Context::rewrite(const Rewrite& rewrite) {
  if (pending_.has_made_up_parameters && (&rewrite == &kRequantize || &rewrite == &kDerivedRange)) return;
  if (!may_rewrite()) refuse(kRewritesAllowed, std::string(rewrite.id));
  pending_.unit.rewrites.emplace_back(nodes[0], rewrite.id);
}

TensorId Context::port(ValueId id, Quantization parameters) {
  GraphState& state = pending_.state;
  const Value& value = graph[id];
  if (value.constant) return add_constant(*value.constant, parameters);
  if (state.parameters[index_of(id)] != parameters) {
    refuse(kSameParameters,
           fmt::format("scale {:g} and zero point {}", parameters.scale, parameters.zero_point));
    return stand_in(value.type.shape, parameters);
  }
  if (value.type.rank() > kMaxTransposeRank && !value.type.is_contiguous()) {
    refuse(npu::kRank, std::to_string(value.type.rank()), std::to_string(kMaxTransposeRank));
  }
  std::optional<TensorId>& known = state.lowered.tensor_of[index_of(id)];
  if (!known) known = stand_in(value.type.shape, parameters);
  pending_.unit.inputs.push_back(id);
  return *known;
}

}  // namespace neutrond::ops
