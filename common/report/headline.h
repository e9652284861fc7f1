#pragma once

#include "neutrond/v1/report.pb.h"

namespace neutrond::report {

/// Appends the four figures that decide a design to the overview: accuracy, time, RAM and flash.
void add_headline(v1::Report& report);

/// Fills the `text` of every estimate of time, and each Timing's facts.
void word_times(v1::Report& report);

}  // namespace neutrond::report
