#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "neutrond/v1/report.pb.h"

// What the gates, the wording and a comparison of two reports all read from a report.
namespace neutrond::report {

struct Budget {
  std::string_view name;
  v1::MemoryFigure figure;
};

/// The program, the method pool and the temp pool.
std::array<Budget, 3> budgets_of(const v1::Report& report);

/// Both pools. Reports of early releases lack the sum.
v1::MemoryFigure ram_of(const v1::Memory& memory);

/// "exact", "estimated" or "from the SDK".
std::string_view basis_of(const v1::MemoryFigure& figure);

struct BudgetPair {
  std::string_view name;
  v1::MemoryFigure before;
  v1::MemoryFigure after;
};

/// An estimate and a real figure differ even when nothing has changed, so where one report has only an
/// estimate, this takes the other's estimate too. The provenances still differ if it has none.
std::vector<BudgetPair> comparable_budgets(const v1::Report& before, const v1::Report& after);

/// In bytes, without the runtime's overhead.
int64_t growth_of(const v1::MemoryFigure& before, const v1::MemoryFigure& after);

/// Percentages of what runs anywhere. With nothing to count, they are 100.
double npu_node_share(const v1::Summary& summary);
double npu_mac_share(const v1::Summary& summary);

/// Rounds down, so that only all is "100%".
std::string percent_text(double share);

/// "19.1 dB". Rounds down, so that a figure never seems to meet a gate that it misses.
std::string decibels_text(double decibels);

/// "485 us", "2.76 ms", "1.20 s"
std::string time_text(double seconds);

/// "2.07 ms to 3.45 ms"
std::string range_text(const v1::TimeEstimate& time);

/// "METHOD: " if the report has measurements of several, and otherwise nothing.
std::string method_prefix(const v1::Report& report, const v1::Accuracy& accuracy);

/// As --exclude-node takes it.
std::string node_name(const v1::Report& report, const v1::NodeReport& node);

/// The innermost line of the user's own code, or else the innermost. Null if the node has no source.
const v1::SourceLine* own_frame(const v1::NodeReport& node);

/// By operator and not by name, because a .pte's nodes are numbered anew when a layer is added.
std::map<std::string, int> cpu_operator_counts(const v1::Report& report);

/// The one that gains most from moving comes first.
std::vector<const v1::NodeReport*> ranked_cpu_nodes(const v1::Report& report);

}  // namespace neutrond::report
