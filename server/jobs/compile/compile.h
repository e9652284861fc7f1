#pragma once

#include <chrono>
#include <expected>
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

/// Any callback may be empty. They are called from several threads, but never two at once.
struct CompileObserver {
  /// A stage begins or advances. Stages are "plan", "convert", "diagnose", "merge" and "link"; the first
  /// two repeat after a refusal. `done` of `total` counts partitions in "convert", and runs in "diagnose".
  std::function<void(std::string_view stage, int done, int total)> progress;
  std::function<void(std::string_view stage, std::chrono::nanoseconds took)> stage_ended;
  /// The toolchain really ran on a partition. `outcome` is "ok", "refused", "failed" or "cancelled".
  std::function<void(std::string_view outcome, std::chrono::nanoseconds took)> toolchain_ran;
};

struct CompileContext {
  const Toolchain& toolchain;
  cache::Cache& cache;
  std::string tenant;
  bool bypass_cache = false;
  std::stop_token stop;
  CompileObserver observer;
};

struct CompiledPartition {
  Bytes litert_model;
  Bytes payload;
  std::optional<ConverterFacts> facts;  // Unset for `reference`.
  /// With `use_profiling`, all that the converter printed, as UTF-8. The map from the LiteRT operators
  /// that it numbers to edge nodes is PartitionReport::operators.
  std::string profiling_log;
  cache::Source source = cache::Source::computed;
  std::chrono::nanoseconds convert_time{};  // What the toolchain took, whenever it ran.
};

struct Compiled {
  Bytes program;
  Report report;
  std::vector<CompiledPartition> partitions;  // They follow `report.partitions`.
  /// The nodes that the converter refused. The report gives each a reason and a warning too.
  std::vector<RefusedNode> moved_to_cpu;
  std::string kernel_selection;  // With `dump_kernel_selection_code`: one C file for all partitions.
};

struct CompileFailure {
  Error error;  // Its message includes any diagnosis.
  /// From a diagnosis: values for Options::excluded_nodes with which the failing partition converts.
  std::vector<std::string> exclusions;
  /// If asked for, and the converter was at fault: a tar archive that reproduces the failure.
  Bytes bundle;
};

/// Plans, converts the partitions in parallel, plans again around what the converter refuses, and links.
/// Blocks until every run that it started has ended. `program` must be verified.
std::expected<Compiled, CompileFailure> compile(const Program& program, const Options& options,
                                                const FailurePolicy& policy, const CompileContext& context);

}  // namespace neutrond::jobs
