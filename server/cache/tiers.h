#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <shared_mutex>

#include "server/cache/disk_tier.h"
#include "server/cache/memory_tier.h"
#include "server/cache/redis/redis_tier.h"

namespace neutrond::cache {

/// Memory over disk over Redis, for one kind of record. Thread-safe.
class Tiers {
 public:
  struct Settings {
    std::string_view kind;  // Names the folder and the Redis keys.
    uint64_t memory_bytes = 0;
    Directory* directory = nullptr;  // Null for no disk tier.
    uint64_t disk_bytes = 0;
    RedisClient* redis = nullptr;  // Null for no shared tier.
    RedisConfig redis_config;
  };
  struct Found {
    Entry entry;
    Tier tier;
  };
  enum class Reach { this_daemon, redis_too };

  Tiers(const Settings& settings, Counters& counters);

  std::optional<Found> find_in_memory(const Key& key);
  /// Asks the fastest tier first, and copies what it finds to those above.
  std::optional<Found> find(const Key& key);
  /// Asks the most widely shared tier first, for a record that others may have replaced.
  std::optional<Entry> find_latest(const Key& key);
  /// If memory takes the entry, calls `in_memory` before it goes on to the slow tiers.
  void store(const Entry& entry, const std::function<void()>& in_memory = [] {});
  /// Take it before work begins, for store_unless_purged().
  uint64_t purge_mark() const { return purges_ended_; }
  /// Leaves out a result if it, or a partition behind it, was purged while it was being made.
  void store_unless_purged(const Entry& entry, uint64_t mark, const std::function<void()>& in_memory);

  /// Stores that have begun end first.
  Purged purge(const std::vector<Selection>& selections, Reach reach);
  /// For work that has found the entry unusable, and goes on to a sound result.
  Purged discard(const Digest& key);
  /// Those of the result that `selection` names by its key.
  std::vector<Selection> partitions_behind(const Selection& selection, Reach reach);
  RedisResult<uint64_t> sign_plain_entries() { return redis_->sign_plain_entries(); }
  void describe(Statistics& statistics) const;

 private:
  std::shared_lock<std::shared_mutex> hold_off_purges();
  void write(const Entry& entry, const std::function<void()>& in_memory);
  bool was_purged(const Entry& entry, uint64_t mark) const;
  Purged sweep(const std::vector<Selection>& selections, Reach reach, std::vector<Selection> remembered);
  void promote(const Entry& entry, const EncodedEntry* for_disk, uint64_t purges_ended_before_read);

  MemoryTier memory_;
  std::optional<DiskTier> disk_;
  std::optional<RedisTier> redis_;

  std::mutex one_purge_;
  std::mutex turnstile_;  // Without it, overlapping writes could keep a purge waiting for ever.
  std::shared_mutex writes_;
  uint64_t purges_begun_ = 0;
  std::deque<std::vector<Selection>> latest_purges_;  // The one that began last comes first.
  std::atomic<uint64_t> purges_ended_ = 0;
};

}  // namespace neutrond::cache
