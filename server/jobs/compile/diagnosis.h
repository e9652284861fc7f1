#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/jobs/compile/converter.h"

namespace neutrond::jobs {

/// A diagnosis converts at most this many partitions.
inline constexpr int kMaxDiagnosisRuns = 40;

struct Diagnosis {
  std::string finding;  // Whole sentences for the user.
  std::vector<std::string> exclusions;
  std::optional<ConverterFailure> smallest;  // The smallest model on which the converter was seen to fail.
};

/// Searches the partitions of `failed`, starting with `partition`, for the nodes that make the converter
/// fail. `options` and `refused_nodes` are those that gave the plan.
Result<Diagnosis> diagnose(const Program& program, const Options& options,
                           std::span<const RefusedNode> refused_nodes, const Plan& failed, size_t partition,
                           const JobContext& context);

/// The name that Options::excluded_nodes takes for a node of this program.
std::string exclusion_for(const Program& program, const std::string& method, const std::string& node);

}  // namespace neutrond::jobs
