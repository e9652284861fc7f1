#pragma once

#include <mutex>
#include <string>

#include "server/cache/statistics.h"

namespace neutrond::cache {

/// Sums events into Statistics and passes them on, so that the two cannot disagree. Thread-safe.
class Counters {
 public:
  explicit Counters(Observer observer = {}) : observer_(std::move(observer)) {}

  void record(const Event& event);
  void record(Event::Kind kind, Tier tier, std::string message = {}) {
    record({.kind = kind, .tier = tier, .message = std::move(message)});
  }

  /// Only the counters are set. Sizes and health are the tiers' to add.
  Statistics totals() const;

 private:
  void add(const Event& event);

  const Observer observer_;
  mutable std::mutex mutex_;
  Statistics totals_;
};

}  // namespace neutrond::cache
