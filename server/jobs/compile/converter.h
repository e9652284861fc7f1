#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/compiler.h"
#include "compiler/payload/conversion.h"
#include "server/jobs/compile/compile.h"

namespace neutrond::jobs {

/// Why the converter did not take a partition whole.
struct Setback {
  std::string what;  // A predicate: "timed out after 300 s".
  std::string log;
  /// The LiteRT operators that it left unconverted. Empty if it failed, and no new plan may hide that.
  std::vector<int> refused;
};

struct ConvertedPartition {
  CompiledPartition compiled;
  std::string kernel_selection;
};

using Attempt = std::variant<ConvertedPartition, Setback>;

/// A partition on which the converter failed.
struct Fault {
  size_t partition = 0;
  Setback setback;
};

/// The outcome of converting one plan.
struct Round {
  std::vector<Attempt> attempts;  // One for each partition, unless there is a fault.
  std::optional<Fault> fault;
};

/// Runs the toolchain through the partition cache, and lets only checked output into either.
class Converter {
 public:
  Converter(const Options& options, const CompileContext& context) : options_(options), context_(context) {}

  Result<Attempt> convert(const Plan& plan, size_t partition, const std::stop_token& stop);
  /// Converts the partitions in parallel. The first fault ends the other runs.
  Result<Round> convert_all(const Plan& plan);

 private:
  const Options& options_;
  const CompileContext& context_;
  std::mutex observer_mutex_;
};

/// The edge nodes of a partition, in the program's order.
std::vector<const NodeReport*> nodes_in(const Report& report, size_t partition);

}  // namespace neutrond::jobs
