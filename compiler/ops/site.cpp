#include "compiler/ops/site.h"

#include <algorithm>

#include "compiler/ops/attempt.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

size_t most_axes(const litert::Operation& operation) {
  if (std::holds_alternative<litert::Reshape>(operation)) return 7;
  const bool goes_deeper =
      std::holds_alternative<litert::Permute>(operation) || std::holds_alternative<litert::Reduce>(operation);
  return goes_deeper ? litert::kMaxTransposeRank : 5;
}

bool has_usable_size(const Shape& shape) {
  double elements = 1;
  for (const int64_t size : shape) elements *= static_cast<double>(std::max<int64_t>(size, 0));
  return elements >= 1 && elements < 0x1p31;
}

}  // namespace

Site::Site(Attempt& attempt, int node, ValueId result, Quantization out, double slack)
    : graph(attempt.context.graph),
      node(graph.nodes[node]),
      target(attempt.context.policy.target),
      result(result),
      shape(graph.type(result).shape),
      out(out),
      slack(slack),
      attempt_(attempt) {
  join(node);
}

void Site::join(int index) {
  nodes_.push_back(index);
  attempt_.unit.nodes.push_back(index);
  const Exclusions& exclusions = attempt_.context.policy.exclusions;
  if (const auto entry = exclusions.find(graph.nodes[index].name); entry != exclusions.end()) {
    attempt_.violations.emplace_back(index, entry->second);
  }
}

void Site::absorb(const Node& other) { join(static_cast<int>(&other - graph.nodes.data())); }

TensorId Site::lower(const Lowering& lowering) {
  if (!fits_ports()) return stand_in();
  TensorList values = {result};
  if (!lowering.signature.empty()) {
    for (const ValueId id : tensors_in(node.arguments)) values.push_back(id);
    if (result != node.outputs[0]) return malformed("a use of its second result");
  }
  for (const ValueId id : values) {
    if (has_usable_size(shape_of(id))) continue;
    refuse(kSize, to_text(shape_of(id)));
    return stand_in();
  }
  const size_t violations = attempt_.violations.size();
  const TensorId built = lowering.lower(*this);
  if (shape_of(built) == shape && parameters_of(built) == out) return built;
  if (attempt_.violations.size() > violations) return stand_in();
  return malformed(fmt::format("a result of shape {}, where the arguments give {}", to_text(shape),
                               to_text(shape_of(built))));
}

bool Site::is_used(ValueId id) const { return attempt_.context.uses.is_used(id); }

const litert::Tensor& Site::tensor(TensorId id) const { return attempt_.context.lowered.tensors[id]; }

void Site::refuse(const Rule& rule, std::string seen, std::string limit) {
  if (attempt_.has_made_up_parameters && rule.is_numeric) return;
  attempt_.violations.emplace_back(nodes_[0], reason_for(rule, std::move(seen), std::move(limit)));
}

bool Site::at_most(const Rule& rule, double seen) {
  const int64_t limit = target.*rule.limit;
  if (seen <= static_cast<double>(limit)) return true;
  refuse(rule, fmt::format("{:.0f}", std::ceil(seen)), std::to_string(limit));
  return false;
}

void Site::afford(const Rule& rule, double error, double tolerance) {
  if (error <= tolerance) return;
  refuse(rule, fmt::format("an error of {:.3g}", error), fmt::format("{:.3g}", tolerance));
}

bool Site::fits_ports() { return at_most(kPorts, static_cast<double>(node.outputs.size())); }

TensorId Site::malformed(std::string seen) {
  refuse(kWellFormed, std::move(seen));
  return stand_in();
}

TensorId Site::stand_in(Shape of, Quantization parameters) {
  return attempt_.context.lowered.tensors.add({std::move(of), parameters});
}

bool Site::may_rewrite() const { return attempt_.context.policy.rewrites; }

void Site::rewrite(const Rewrite& rewrite) {
  if (attempt_.has_made_up_parameters && (&rewrite == &kRequantize || &rewrite == &kDerivedRange)) return;
  if (!may_rewrite()) refuse(kRewritesAllowed, std::string(rewrite.id));
  attempt_.unit.rewrites.emplace_back(nodes_[0], rewrite.id);
}

TensorId Site::add(litert::Operation operation, std::vector<TensorId> inputs, Shape result_shape,
                   Quantization parameters) {
  size_t rank = result_shape.size();
  for (const TensorId input : inputs) rank = std::max(rank, tensor(input).shape.size());
  if (rank > most_axes(operation)) refuse(kRank, std::to_string(rank), std::to_string(most_axes(operation)));
  if (!has_usable_size(result_shape)) refuse(kSize, to_text(result_shape));
  if (std::ranges::all_of(inputs, [&](TensorId id) { return tensor(id).constant.has_value(); })) {
    refuse(kVariable, "only constants");
  }
  const TensorId output = attempt_.context.lowered.tensors.add({std::move(result_shape), parameters});
  attempt_.unit.steps.push_back({std::move(operation), std::move(inputs), output, nodes_});
  return output;
}

TensorId Site::add_constant(Array values, Quantization parameters) {
  Shape sizes = values.shape();
  return attempt_.context.lowered.tensors.add({std::move(sizes), parameters, std::move(values)});
}

TensorId Site::port(ValueId id, Quantization parameters) {
  Context& context = attempt_.context;
  const Value& value = graph[id];
  if (value.constant) return add_constant(*value.constant, parameters);
  if (context.parameters[index_of(id)] != parameters) {
    refuse(kSameParameters,
           fmt::format("scale {:g} and zero point {}", parameters.scale, parameters.zero_point));
    return stand_in(value.type.shape, parameters);
  }
  if (value.type.rank() > litert::kMaxTransposeRank && !value.type.is_contiguous()) {
    refuse(kRank, std::to_string(value.type.rank()), std::to_string(litert::kMaxTransposeRank));
  }
  std::optional<TensorId>& known = context.lowered.tensor_of[index_of(id)];
  if (!known) known = stand_in(value.type.shape, parameters);
  attempt_.unit.inputs.push_back(id);
  return *known;
}

}  // namespace neutrond::ops
