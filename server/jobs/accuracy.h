#pragma once

#include "neutrond/v1/report.pb.h"
#include "server/import/accuracy.h"

namespace neutrond::jobs {

/// Fills Report.accuracy, links its layers to the report's nodes, and gives a node that the quantizer kept in
/// float that reason.
void add_accuracy(Measurements measurements, v1::Report& report);

/// For a report without its lists: keeps the three layers of all methods that lose the most, each with its
/// first node.
void keep_worst_layers(v1::Report& report);

}  // namespace neutrond::jobs
