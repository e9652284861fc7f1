#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "neutrond/v1/report.pb.h"

// Small facts and phrases that every view of a report shares. The text is not yet safe for a terminal.
namespace neutrond::report {

struct Budget {
  std::string_view name;
  v1::MemoryFigure figure;
};

/// The program, the method pool and the temp pool.
std::array<Budget, 3> budgets_of(const v1::Report& report);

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

/// "12.0 KiB (estimated)"
std::string figure_text(const v1::MemoryFigure& figure);

/// Percentages of what runs anywhere. With nothing to count, they are 100.
double npu_node_share(const v1::Summary& summary);
double npu_mac_share(const v1::Summary& summary);

/// Rounds down, so that only all is "100%".
std::string percent_text(double share);

/// "950", "12.3k", "300.8M"
std::string magnitude_text(int64_t count);

/// As --exclude-node takes it.
std::string node_name(const v1::Report& report, const v1::NodeReport& node);

/// Those of the compiler, and then those of the quantizer.
std::vector<std::string> warnings_of(const v1::Report& report);

/// The value seen and the limit, as far as there are any.
std::string evidence_text(const v1::Reason& reason);
/// The innermost line of the user's own code, as opposed to torch.nn's. Null if the node has no source.
const v1::SourceLine* own_frame(const v1::NodeReport& node);

/// The rule's demand, with that evidence.
std::string reason_text(const v1::Reason& reason);

/// The one that gains most from moving comes first.
std::vector<const v1::NodeReport*> ranked_cpu_nodes(const v1::Report& report);

}  // namespace neutrond::report
