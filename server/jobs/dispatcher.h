#pragma once

#include <algorithm>
#include <vector>

#include "server/admission/worker_pool.h"
#include "server/jobs/environment.h"

namespace neutrond::jobs {

/// The threads and the memory that requests compete for. Analyses have a pool of their own, so that they
/// never wait behind a converter, and so has the cache's I/O, so that hits wait behind neither.
class Dispatcher {
 public:
  /// `limits.memory_bytes` covers both kinds of job.
  Dispatcher(Environment environment, const PoolLimits& limits)
      : environment_(std::move(environment)),
        compile_("compile", {limits.workers, limits.max_queued, limits.memory_bytes / 4 * 3}),
        analyze_("analyze", {std::max(2, limits.workers / 2), limits.max_queued, limits.memory_bytes / 4}),
        lookup_("lookup", {kLookupWorkers, kMaxQueuedLookups}) {}

  const Environment& environment() const { return environment_; }
  WorkerPool& compile_pool() { return compile_; }
  WorkerPool& analyze_pool() { return analyze_; }
  WorkerPool& lookup_pool() { return lookup_; }
  std::vector<PoolLoad> load() const { return {compile_.load(), analyze_.load(), lookup_.load()}; }

 private:
  static constexpr int kLookupWorkers = 8;
  static constexpr int kMaxQueuedLookups = 4096;

  const Environment environment_;
  WorkerPool compile_;
  WorkerPool analyze_;
  WorkerPool lookup_;  // Its tasks use the other pools, so it ends first.
};

}  // namespace neutrond::jobs
