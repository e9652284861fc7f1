#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "common/formats/payload/facts.h"
#include "compiler/graph/graph.h"
#include "compiler/options.h"
#include "compiler/report.h"
#include "server/cache/cache.h"
#include "server/toolchain/toolchain.h"

namespace neutrond::jobs {

/// What to do when the converter fails.
struct FailurePolicy {
  /// Fail when the converter refuses a node, instead of moving the node to the CPU. This can change the
  /// outcome, so it belongs in a request's key; the other two only add to a failure.
  bool strict = false;
  /// After a crash, a hang or unusable output, search for the nodes at fault and name them in the error.
  bool diagnose = false;
  bool bundle = false;
};

/// For metrics. Called on any thread.
struct Observer {
  std::function<void(std::string_view stage, std::chrono::nanoseconds took)> stage_ended = [](auto...) {};
  /// The toolchain really ran on a partition. `outcome` is "ok", "refused", "failed" or "cancelled".
  std::function<void(std::string_view toolchain, std::string_view outcome, std::chrono::nanoseconds took)>
      toolchain_ran = [](auto...) {};
};

using cache::Progress;
/// A stage begins or advances. It counts partitions in "convert", and runs in "diagnose".
using ProgressFunction = std::function<void(const Progress&)>;

/// What one job runs with.
struct JobContext {
  const Toolchain* toolchain;  // Null for an analysis.
  cache::Cache& cache;
  std::string tenant;
  bool bypass_cache = false;
  std::stop_token stop;
  ProgressFunction progress = [](const Progress&) {};
  Observer observer;
  std::string account = tenant;  // Whose share of the converters and of the cache the job takes.

  /// Announces, runs and times a step that returns a Result.
  template <typename Step>
  std::invoke_result_t<Step> stage(const char* name, size_t total, Step step) const {
    if (stop.stop_requested()) return fail(ErrorCode::cancelled, "the compile was cancelled");
    progress({name, 0, static_cast<int>(total)});
    const auto start = std::chrono::steady_clock::now();
    auto result = step();
    observer.stage_ended(name, std::chrono::steady_clock::now() - start);
    return result;
  }
};

struct CompiledPartition {
  Bytes litert_model;
  Bytes payload;
  std::optional<ConverterFacts> facts;  // Unset for `reference`.
  /// With `use_profiling`, all that the converter printed, as UTF-8. The map from the LiteRT operators
  /// that it numbers to edge nodes is PartitionReport::operators.
  std::string profiling_log;
  std::string kernel_selection;
  Digest cache_key;
  bool reused = false;  // The converter did not run for this job.
};

struct Compiled {
  Bytes program;
  Report report;
  std::vector<CompiledPartition> partitions;  // They follow `report.partitions`.
  /// The nodes that the converter refused. The report gives each a reason and a warning too.
  std::vector<RefusedNode> moved_to_cpu;
  std::string kernel_selection;  // With `dump_kernel_selection_code`: one C file for all partitions.
};

/// Plans, converts the partitions in parallel, plans again around what the converter refuses or
/// needs too much RAM for, and links. Blocks until every run that it started has ended. `program` must be
/// verified. If the policy asks for a bundle and the converter was at fault, that is the failure's evidence.
cache::OrFailure<Compiled> compile(const Program& program, const Options& options,
                                   const FailurePolicy& policy, const JobContext& context);

}  // namespace neutrond::jobs
