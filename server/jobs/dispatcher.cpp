#include "server/jobs/dispatcher.h"

#include <algorithm>

namespace neutrond::jobs {
namespace {

constexpr int kLookupWorkers = 8;
constexpr int kMaxQueuedLookups = 4096;

int64_t eighths(const PoolLimits& limits, int count) { return limits.memory_bytes / 8 * count; }

/// Half of a pool's memory is for the jobs that run, so that those that wait cannot keep them from starting.
WorkerPool job_pool(std::string name, int workers, int max_queued, int64_t memory_bytes) {
  return {std::move(name), {workers, max_queued, memory_bytes}, memory_bytes / 2};
}

}  // namespace

Dispatcher::Dispatcher(Environment environment, const PoolLimits& limits)
    : environment_(std::move(environment)),
      has_converter_(std::ranges::any_of(environment_.toolchains.list(), &ToolchainInfo::for_board)),
      compile_(job_pool("compile", limits.workers, limits.max_queued, eighths(limits, 5))),
      analyze_(job_pool("analyze", std::max(2, limits.workers / 2), limits.max_queued,
                        eighths(limits, has_converter_ ? 1 : 2))),
      lookup_("lookup", {kLookupWorkers, kMaxQueuedLookups, eighths(limits, 1)}, eighths(limits, 1)) {
  if (!has_converter_) return;
  const int64_t memory_bytes = eighths(limits, 1);
  reference_.emplace("reference", PoolLimits{limits.workers, limits.max_queued, memory_bytes},
                     memory_bytes / 2);
}

WorkerPool& Dispatcher::pool_for(const JobSpec& spec) {
  if (spec.is_analysis()) return analyze_;
  return reference_ && !spec.toolchain->info().for_board() ? *reference_ : compile_;
}

std::vector<PoolLoad> Dispatcher::load() const {
  std::vector<PoolLoad> loads{compile_.load(), analyze_.load(), lookup_.load()};
  if (reference_) loads.push_back(reference_->load());
  return loads;
}

UsageByAccount Dispatcher::usage() const {
  UsageByAccount usage;
  lookup_.describe(usage);
  for (auto& [account, each] : usage) each.running = each.queued = 0;  // A lookup is no job.
  compile_.describe(usage);
  analyze_.describe(usage);
  if (reference_) reference_->describe(usage);
  ledger_.describe(usage);
  environment_.toolchains.describe(usage);
  const cache::Statistics cache = environment_.cache.statistics();
  for (const auto& [account, bytes] : cache.memory.bytes_by_account)
    usage[account].cache_memory_bytes = bytes;
  for (const auto& [account, bytes] : cache.disk.bytes_by_account) usage[account].cache_disk_bytes = bytes;
  return usage;
}

}  // namespace neutrond::jobs
