#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "server/admission/usage.h"
#include "server/admission/worker_pool.h"
#include "server/jobs/environment.h"
#include "server/jobs/job.h"

namespace neutrond::jobs {

/// The threads and the memory that requests compete for. Analyses have a pool of their own, so that they
/// never wait behind a converter. So do `reference` compiles where there is a converter, and so does the
/// cache's I/O, so that hits wait behind none of them. Thread-safe.
class Dispatcher {
 public:
  /// `limits.memory_bytes` covers all the pools.
  Dispatcher(Environment environment, const PoolLimits& limits);

  const Environment& environment() const { return environment_; }
  WorkerPool& pool_for(const JobSpec& spec);
  WorkerPool& lookup_pool() { return lookup_; }
  Ledger& ledger() { return ledger_; }

  /// Requests that begin from now on get only what is stored or in flight. Others end as `cancelled`.
  void drain() { draining_ = true; }
  bool draining() const { return draining_; }

  std::vector<PoolLoad> load() const;
  /// The account "" has the cache's entries whose account is not known.
  UsageByAccount usage() const;

 private:
  const Environment environment_;
  const bool has_converter_;
  std::atomic<bool> draining_ = false;
  Ledger ledger_;
  WorkerPool compile_;
  WorkerPool analyze_;
  std::optional<WorkerPool> reference_;
  WorkerPool lookup_;  // Its tasks use the other pools, so it ends first.
};

}  // namespace neutrond::jobs
