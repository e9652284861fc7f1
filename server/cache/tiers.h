#pragma once

#include <atomic>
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

  Tiers(const Settings& settings, Counters& counters);

  std::optional<Found> find_in_memory(const Digest& key);
  /// Asks the fastest tier first, and copies what it finds to those above.
  std::optional<Found> find(const Digest& key);
  /// Asks the most widely shared tier first, for a record that others may have replaced.
  std::optional<Entry> find_latest(const Digest& key);
  void store(const Entry& entry);
  Purged purge(const Selection& selection);
  void describe(Statistics& statistics) const;

 private:
  void promote(const Entry& entry, const EncodedEntry* for_disk, uint64_t purges_ended_before_read);

  MemoryTier memory_;
  std::optional<DiskTier> disk_;
  std::optional<RedisTier> redis_;

  std::shared_mutex promotion_mutex_;
  uint64_t purges_begun_ = 0;
  std::atomic<uint64_t> purges_ended_ = 0;
};

}  // namespace neutrond::cache
