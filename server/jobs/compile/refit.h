#pragma once

#include <optional>
#include <span>

#include "server/jobs/compile/compile.h"

namespace neutrond::jobs {

/// Only NXP's converter knows how much scratch memory a partition needs: it may pad tensors, or reorder
/// operators so that all bands are alive at once. This decides what to plan next from what it reported.
class Refitter {
 public:
  static constexpr int kMostPlansEachWay = 3;

  explicit Refitter(const RamBudget& budget) : budget_(budget), aim_(budget) {}

  /// By how much a converted program is over the budget. It fits if that is not positive.
  int64_t excess(const Report& report, std::span<const CompiledPartition> partitions) const;

  /// What to plan for after this program. It aims lower while that helps, and then does the same with
  /// separate calls. Nothing, if the program fits or nothing is left to try.
  std::optional<RamBudget> after(const Report& report, std::span<const CompiledPartition> partitions);

 private:
  RamBudget budget_;
  RamBudget aim_;
  int plans_ = 0;  // In the present way.
  int64_t last_excess_ = RamBudget::kNone;
};

}  // namespace neutrond::jobs
