#pragma once

#include <string>
#include <vector>

#include "compiler/executorch/writer.h"
#include "compiler/options.h"
#include "compiler/report.h"

// Fits the calls that stay on the CPU to the kernels that a firmware has. docs/cpu-kernels.md has the rules.
namespace neutrond::cpu {

/// Gives adaptive max pools with even windows the form that both the NPU and ExecuTorch know. It runs before
/// placement.
void normalize_pools(Graph& method);

/// Rewrites each call that the firmware has no kernel for, or whose kernel would stop or give other numbers
/// than PyTorch. Fails with `unsupported_model` at the first that cannot be. Returns what the method then
/// needs.
Result<MethodNeeds> legalize(Graph& method, const Options& options, std::vector<std::string>& warnings);

/// Changes nothing, and adds a reason to the report's entry of each node that would go wrong if ExecuTorch
/// ran it as it is. A node that has no entry gets one.
Result<> review(const Graph& method, const Options& options, Report& report);

}  // namespace neutrond::cpu
