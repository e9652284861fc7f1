#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "server/cache/key.h"

namespace neutrond::cache {

enum class Tier : uint8_t { memory, disk, redis };

std::string_view name_of(Tier tier);

/// Each answered call counts once: as a hit, a miss, shared or bypassed.
struct LevelStatistics {
  uint64_t memory_hits = 0;
  uint64_t disk_hits = 0;
  uint64_t redis_hits = 0;
  uint64_t misses = 0;    // The work ran, whether or not it succeeded.
  uint64_t shared = 0;    // The call got the result of another call that was in flight.
  uint64_t bypassed = 0;  // The call asked not to use the cache.
  /// What the work behind the hits and the shared results had taken.
  std::chrono::nanoseconds time_saved{};
};

struct TierStatistics {
  bool enabled = false;
  /// False while the disk refuses writes, or Redis does not answer.
  bool healthy = true;
  std::string fault;  // Why it is not healthy, if that is known.
  /// These three are 0 for Redis, which keeps its own accounts.
  uint64_t entries = 0;
  uint64_t bytes = 0;
  uint64_t limit_bytes = 0;
  /// Empty for Redis. Entries that an earlier release stored are under "" until they are used.
  std::map<std::string, uint64_t> bytes_by_account;

  uint64_t writes = 0;
  uint64_t evictions = 0;
  uint64_t damaged = 0;
  uint64_t errors = 0;
};

/// Counters start at 0 when the cache is opened.
struct Statistics {
  LevelStatistics request;
  LevelStatistics partition;
  TierStatistics memory;
  TierStatistics disk;
  TierStatistics redis;
  uint64_t in_flight = 0;    // Keys being looked up or computed now,
  uint64_t waiting = 0;      // and the calls that wait for them.
  uint64_t lease_waits = 0;  // Times that another replica was computing an entry that this one wanted.

  const LevelStatistics& operator[](Level level) const {
    return level == Level::request ? request : partition;
  }
  const TierStatistics& operator[](Tier tier) const {
    return tier == Tier::memory ? memory : tier == Tier::disk ? disk : redis;
  }
};

/// One step of a counter in Statistics.
struct Event {
  enum class Kind { hit, miss, shared, bypassed, write, eviction, damaged, error, lease_wait };

  Kind kind = Kind::hit;
  Level level = Level::request;  // For hit, miss, shared, bypassed and lease_wait.
  Tier tier = Tier::memory;      // For all but miss, shared and bypassed.
  std::chrono::nanoseconds time_saved{};
  /// For damaged and error: a sentence for the log. It holds no password and no entry's contents.
  std::string message;
};

/// Called on any thread, perhaps under a lock: it must be quick and must not call the cache.
using Observer = std::function<void(const Event&)>;

}  // namespace neutrond::cache
