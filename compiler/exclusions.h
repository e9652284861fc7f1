#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/ops/lower.h"
#include "compiler/options.h"
#include "compiler/report.h"

namespace neutrond {

/// The nodes of a method that the options or the converter keep on the CPU.
ops::Exclusions exclusions_in(const Graph& method, const Options& options,
                              std::span<const RefusedNode> refused);

/// A warning for each exclusion that matches no node of the program.
std::vector<std::string> idle_exclusions(const Program& program, const Options& options);

/// A warning for each option on inputs or outputs that none of them follows in the end.
std::vector<std::string> idle_port_options(const std::vector<MethodReport>& methods, const Options& options);

}  // namespace neutrond
