#include "server/jobs/compile/refit.h"

#include <utility>

#include "common/formats/payload/temp_pool.h"

namespace neutrond::jobs {
namespace {

int64_t arena_of(const Report& report) {
  int64_t arena = 0;
  for (const MethodReport& method : report.methods) arena = std::max(arena, method.arena_bytes);
  return arena;
}

int64_t temp_pool_of(const PartitionReport& planned, const CompiledPartition& converted) {
  return planned.runtime_buffer_bytes + temp_pool::converter_bytes(*converted.facts);
}

/// The estimate that would meet the budget, if the converter's figures fell in proportion. Nothing, if no
/// partition that is over the budget needs more than was estimated.
std::optional<int64_t> corrected_aim(const Report& report, std::span<const CompiledPartition> partitions,
                                     int64_t allowed) {
  std::optional<int64_t> aim;
  for (size_t i = 0; i < partitions.size(); ++i) {
    const PartitionReport& planned = report.partitions[i];
    const int64_t needed = temp_pool_of(planned, partitions[i]);
    const int64_t estimated = temp_pool::buffer_bytes(planned.estimated_scratch_bytes);
    if (needed <= std::max(allowed, planned.runtime_buffer_bytes + estimated)) continue;
    const auto scratch = static_cast<double>(temp_pool::buffer_bytes(partitions[i].facts->scratch_bytes));
    const double share = std::max(0.0, 1 - static_cast<double>(needed - allowed) / std::max(scratch, 1.0));
    aim = std::min(aim.value_or(allowed), planned.runtime_buffer_bytes +
                                              static_cast<int64_t>(share * static_cast<double>(estimated)));
  }
  return aim;
}

}  // namespace

int64_t Refitter::excess(const Report& report, std::span<const CompiledPartition> partitions) const {
  int64_t temp = 0;
  for (const MethodReport& method : report.methods) {
    for (const StepReport& step : method.steps) temp = std::max(temp, step.temp_pool_bytes);
  }
  for (size_t i = 0; i < partitions.size(); ++i)
    temp = std::max(temp, temp_pool_of(report.partitions[i], partitions[i]));
  return budget_.excess(arena_of(report), temp);
}

std::optional<RamBudget> Refitter::after(const Report& report,
                                         std::span<const CompiledPartition> partitions) {
  const int64_t over = excess(report, partitions);
  const auto aim = corrected_aim(report, partitions, budget_.temp_pool_beside(arena_of(report)));
  if (over <= 0 || !aim) return std::nullopt;
  if (over < std::exchange(last_excess_, over) && ++plans_ < kMostPlansEachWay) {
    aim_.estimated_temp_pool = std::min(aim_.estimated_temp_pool, *aim);
    return aim_;
  }
  if (aim_.separate_calls) return std::nullopt;
  *this = Refitter(budget_);
  aim_.separate_calls = true;
  return aim_;
}

}  // namespace neutrond::jobs
