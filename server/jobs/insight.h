#pragma once

#include "neutrond/v1/report.pb.h"

// What follows from a report's lists. The daemon works it out, so that all clients agree.
namespace neutrond::jobs {

/// Fills Report.memory, the one source of every view and gate. The toolchain must be set first, if there is
/// one.
void add_memory_needs(v1::Report& report);

/// Fills each CPU node's `estimated_gain`, in time nearly linear in the graph.
void rank_cpu_nodes(v1::Report& report);

}  // namespace neutrond::jobs
