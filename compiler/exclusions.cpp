#include "compiler/exclusions.h"

#include <algorithm>
#include <array>
#include <set>

namespace neutrond {
namespace {

using Names = std::set<std::string, std::less<>>;

std::array<std::string, 2> spellings_of_operator(const Node& node) {
  const size_t separator = node.op.rfind("::");
  return {node.op, separator == std::string::npos ? node.op : node.op.substr(separator + 2)};
}

std::array<std::string, 2> spellings_of_node(const Graph& method, const Node& node) {
  return {node.name, method.name + "/" + node.name};
}

}  // namespace

ops::Exclusions exclusions_in(const Graph& method, const Options& options,
                              std::span<const RefusedNode> refused) {
  ops::Exclusions exclusions;
  for (const RefusedNode& node : refused) {
    if (node.method == method.name)
      exclusions.emplace(node.node, ops::reason_for(ops::kConverterAccepts, node.why));
  }
  if (options.excluded_operators.empty() && options.excluded_nodes.empty()) return exclusions;

  const Names operators(options.excluded_operators.begin(), options.excluded_operators.end());
  const Names nodes(options.excluded_nodes.begin(), options.excluded_nodes.end());
  for (const Node& node : method.nodes) {
    const auto exclude = [&](std::string_view kind, const std::string& name) {
      exclusions.emplace(
          node.name, ops::reason_for(ops::kNotExcluded, fmt::format("the {} {} is excluded", kind, name)));
    };
    for (const std::string& name : spellings_of_operator(node)) {
      if (operators.contains(name)) exclude("operator", name);
    }
    for (const std::string& name : spellings_of_node(method, node)) {
      if (nodes.contains(name)) exclude("node", name);
    }
  }
  return exclusions;
}

std::vector<std::string> idle_exclusions(const Program& program, const Options& options) {
  Names operators(options.excluded_operators.begin(), options.excluded_operators.end());
  Names nodes(options.excluded_nodes.begin(), options.excluded_nodes.end());
  for (const Graph& method : program.methods) {
    for (const Node& node : method.nodes) {
      if (operators.empty() && nodes.empty()) return {};
      for (const std::string& name : spellings_of_operator(node)) operators.erase(name);
      for (const std::string& name : spellings_of_node(method, node)) nodes.erase(name);
    }
  }
  std::vector<std::string> warnings;
  for (const std::string& name : operators) {
    warnings.push_back(fmt::format(
        "the excluded operator '{}' is not in the model; names are matched exactly, as in 'aten::add'",
        name));
  }
  for (const std::string& name : nodes) {
    warnings.push_back(
        fmt::format("the excluded node '{}' is not in the model; the report lists the names", name));
  }
  return warnings;
}

std::vector<std::string> idle_port_options(const std::vector<MethodReport>& methods, const Options& options) {
  // A port of any other type that is not int8 has a warning of its own.
  const auto may_be_int8 = [](const TensorReport& port) {
    return port.type.dtype != DType::boolean && port.type.dtype != DType::i32 &&
           port.type.dtype != DType::i64;
  };
  const auto is_channels_last = [](const TensorReport& port) {
    return port.type.dim_order == channels_last_order(4);
  };
  std::vector<std::string> warnings;
  const auto check = [&](std::string_view kind, auto ports, bool int8, bool channels_last) {
    const auto any_port = [&](auto predicate) {
      return std::ranges::any_of(
          methods, [&](const MethodReport& method) { return std::ranges::any_of(method.*ports, predicate); });
    };
    if (int8 && !any_port(may_be_int8))
      warnings.push_back(fmt::format("no {} becomes int8, because the model quantizes none", kind));
    if (channels_last && !any_port(is_channels_last))
      warnings.push_back(fmt::format(
          "no {} becomes channels-last, because none is a tensor of rank 4 that may be reordered", kind));
  };
  check("input", &MethodReport::inputs, options.int8_inputs, options.channels_last_inputs);
  check("output", &MethodReport::outputs, options.int8_outputs, options.channels_last_outputs);
  return warnings;
}

}  // namespace neutrond
