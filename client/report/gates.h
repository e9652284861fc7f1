#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "neutrond/v1/report.pb.h"

namespace neutrond::report {

/// What a build demands of a report. An unset gate is open.
struct Gates {
  bool full_npu = false;
  std::optional<double> min_node_share;  // In percent.
  std::optional<double> min_mac_share;
  std::optional<int64_t> max_partitions;
  /// For the worst part of each output, as the quantizer measured it.
  std::optional<double> min_snr_db;
  std::array<std::optional<int64_t>, 3> max_bytes;  // In the order of budgets_of().
  /// The CPU kernels that the firmware has.
  std::optional<std::vector<std::string>> kernels;
  std::optional<v1::Report> baseline;
};

struct Violation {
  std::string gate;  // A stable id, such as "gate.partitions".
  std::string message;
};

/// Only the baseline and `min_snr_db` need the report's lists.
std::vector<Violation> check_gates(const Gates& gates, const v1::Report& report);

/// A sentence for each thing that the gates ask for, and that could not be checked.
std::vector<std::string> unchecked_gates(const Gates& gates, const v1::Report& report);

}  // namespace neutrond::report
