#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

#include "compiler/compiler.h"
#include "compiler/samples/sketch.h"

namespace neutrond::test {

using Names = std::vector<std::string>;

template <typename T>
T value_of(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return *std::move(result);
}

template <typename... Args>
Report analyzed_with(const Options& options, std::string_view sketch, const Args&... args) {
  return value_of(analyze(value_of(parse_sketch(fmt::format(fmt::runtime(sketch), args...))), options));
}

template <typename... Args>
Report analyzed(std::string_view sketch, const Args&... args) {
  return analyzed_with({}, sketch, args...);
}

inline const NodeReport& node_named(const Report& report, std::string_view name) {
  const auto node = std::ranges::find(report.nodes, name, &NodeReport::name);
  if (node == report.nodes.end()) throw std::runtime_error("no node " + std::string(name));
  return *node;
}

/// The ids of the rules that a node breaks, or just "npu" or "removed".
inline Names verdict(const Report& report, std::string_view name = "y") {
  const NodeReport& node = node_named(report, name);
  if (node.placement != Placement::cpu) return {node.placement == Placement::npu ? "npu" : "removed"};
  Names rules;
  for (const Reason& reason : node.reasons) rules.push_back(reason.rule);
  return rules;
}

inline const Names kOnNpu = {"npu"};

/// The LiteRT operators of all partitions.
inline Names operators(const Report& report) {
  Names names;
  for (const PartitionReport& partition : report.partitions) {
    for (const LiteRtOperator& op : partition.operators) names.push_back(op.name);
  }
  return names;
}

}  // namespace neutrond::test
