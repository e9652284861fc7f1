#pragma once

#include <algorithm>
#include <vector>

#include "server/jobs/bulletin.h"
#include "server/jobs/environment.h"
#include "server/jobs/lane.h"

namespace neutrond::jobs {

/// The threads and the memory that requests compete for. Analyses have a lane of their own, so that they
/// never wait behind a converter, and so has the cache's I/O, so that hits wait behind neither.
class Dispatcher {
 public:
  /// `limits.memory_bytes` covers both kinds of job.
  Dispatcher(Environment environment, const LaneLimits& limits)
      : environment_(std::move(environment)),
        compile_("compile", {limits.workers, limits.max_queued, limits.memory_bytes / 4 * 3}),
        analyze_("analyze", {std::max(2, limits.workers / 2), limits.max_queued, limits.memory_bytes / 4}),
        lookup_("lookup", {kLookupWorkers, kMaxQueuedLookups}) {}

  const Environment& environment() const { return environment_; }
  Bulletins& bulletins() { return bulletins_; }
  Lane& compile_lane() { return compile_; }
  Lane& analyze_lane() { return analyze_; }
  Lane& lookup_lane() { return lookup_; }
  std::vector<LaneLoad> load() const { return {compile_.load(), analyze_.load(), lookup_.load()}; }

 private:
  static constexpr int kLookupWorkers = 8;
  static constexpr int kMaxQueuedLookups = 4096;

  const Environment environment_;
  Bulletins bulletins_;
  Lane compile_;
  Lane analyze_;
  Lane lookup_;  // Its tasks use the other lanes, so it ends first.
};

}  // namespace neutrond::jobs
