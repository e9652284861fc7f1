#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/base/error.h"
#include "compiler/graph/graph.h"
#include "compiler/options.h"
#include "compiler/report.h"

// The compiler's two steps. Both are pure. Between them, the caller has a toolchain turn each
// partition's LiteRT model into a payload (compiler/payload).
namespace neutrond {

struct Plan {
  /// The program, with a delegate call that has no payload yet in place of each partition.
  Program program;
  Report report;
  /// The .tflite file of each of `report.partitions`. Equal partitions give equal bytes.
  std::vector<Bytes> litert_models;
  /// Each of those files behind its header, in the same memory.
  std::vector<Bytes> reference_payloads;
  std::vector<CompileSpec> compile_specs;
};

/// Decides what runs on the NPU, and converts those partitions. `program` must be verified.
Result<Plan> plan(const Program& program, const Options& options, std::span<const RefusedNode> refused = {});

/// The report of plan(), without the cost of writing the LiteRT models.
Result<Report> analyze(const Program& program, const Options& options,
                       std::span<const RefusedNode> refused = {});

/// The compile specs that ExecuTorch's own backend gives a delegate.
std::vector<CompileSpec> compile_specs(const Options& options);

/// Writes the finished .pte. `payloads` follow `plan.report.partitions`, and `backend` is their backend id.
Result<Bytes> link(const Plan& plan, const std::string& backend, std::span<const Bytes> payloads);

}  // namespace neutrond
