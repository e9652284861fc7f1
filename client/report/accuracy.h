#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/report/page.h"
#include "neutrond/v1/report.pb.h"

// What the quantizer measured, for a terminal and for the gates.
namespace neutrond::report {

struct MeasuredOutput {
  const std::string& method;
  const v1::OutputAccuracy& output;
};

std::vector<MeasuredOutput> measured_outputs(const v1::Report& report);

/// Of the worst part of any output. Unset if nothing was measured.
std::optional<double> lowest_snr_db(const v1::Report& report);

/// "19.1 dB". Rounds down, so that a figure never seems to meet a gate that it misses.
std::string decibels_text(double decibels);

/// "METHOD: " if the report has measurements of several, and otherwise nothing.
std::string method_prefix(const v1::Report& report, std::string_view method);

/// A few lines for a summary. Nothing if nothing was measured.
void add_accuracy_fields(Page& page, const v1::Report& report);

/// Each output, and the layers that matter. Nothing if nothing was measured.
void add_accuracy_section(Page& page, const v1::Report& report);

}  // namespace neutrond::report
