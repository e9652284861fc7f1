#pragma once

#include "client/report/page.h"
#include "neutrond/v1/report.pb.h"

namespace neutrond::report {

/// A few lines on a compile. The report need not have its lists.
void add_summary(Page& page, const v1::Report& report);

/// All that an analysis has to say: placement, time, memory, partitions, CPU nodes by rank, and CPU kernels.
void add_analysis(Page& page, const v1::Report& report);

}  // namespace neutrond::report
