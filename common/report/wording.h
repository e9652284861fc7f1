#pragma once

#include "neutrond/v1/report.pb.h"

namespace neutrond::report {

/// Fills every field that puts the report's figures into words, so that clients only lay them out. The
/// daemon does this once for each result, and neutronc for an earlier release's report.
/// The text is not yet safe for a terminal.
void add_wording(v1::Report& report);

}  // namespace neutrond::report
