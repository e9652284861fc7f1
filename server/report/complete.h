#pragma once

#include "neutrond/v1/report.pb.h"
#include "server/import/accuracy.h"

// The steps that complete a compiler's report, in their order. add_wording() follows them.
namespace neutrond::report {

/// Fills Report.accuracy, links its layers to the report's nodes, marks the quantizer's rewrites, and gives a
/// node that it kept in float that reason.
void add_accuracy(Measurements measurements, v1::Report& report);

/// Fills Report.memory, the one source of every view and gate. The toolchain must be set first, if there is
/// one.
void add_memory_needs(v1::Report& report);

/// Traces each CPU node to its root cause and fills its `estimated_gain`, in time nearly linear in the graph.
void rank_cpu_nodes(v1::Report& report);

}  // namespace neutrond::report
