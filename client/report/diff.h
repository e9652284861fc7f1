#pragma once

#include "client/report/page.h"
#include "neutrond/v1/report.pb.h"

namespace neutrond::report {

/// What changed from `before` to `after`: totals, time, memory, the nodes that moved and why, and CPU
/// kernels. Two nodes are the same if their method, name and operator are.
void add_difference(Page& page, const v1::Report& before, const v1::Report& after);

}  // namespace neutrond::report
