#pragma once

#include <expected>
#include <string>
#include <vector>

#include "compiler/compiler.h"
#include "server/jobs/compile/compile.h"

// Runs the toolchain through the partition cache, and lets only checked output into the cache or a program.
namespace neutrond::jobs {

/// Why the converter did not take a partition whole.
struct ConverterFailure {
  size_t partition = 0;
  Bytes litert_model;
  std::string what;  // A predicate: "timed out after 300 s".
  std::string log;
  std::vector<int> refused;  // The LiteRT operators that it left unconverted.

  /// A compile plans around a refusal. No new plan may hide any other failure.
  bool is_refusal() const { return !refused.empty(); }
};

/// An error means that the converter was cancelled or could not start.
Result<std::expected<CompiledPartition, ConverterFailure>> convert_partition(const Plan& plan,
                                                                             size_t partition,
                                                                             const Options& options,
                                                                             const JobContext& context);

struct ConvertedPlan {
  std::vector<CompiledPartition> partitions;  // All of them, unless there are failures.
  std::vector<ConverterFailure> failures;     // Any number of refusals, or one other failure.
};

/// Converts the partitions in parallel. A failure other than a refusal ends the other runs.
Result<ConvertedPlan> convert_plan(const Plan& plan, const Options& options, JobContext context);

/// The edge nodes of a partition, in the program's order.
std::vector<const NodeReport*> nodes_in(const Report& report, size_t partition);

}  // namespace neutrond::jobs
