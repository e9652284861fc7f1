#pragma once

#include <mutex>
#include <optional>

#include "server/cache/counters.h"
#include "server/cache/entry.h"
#include "server/cache/lru.h"
#include "server/cache/purge.h"

namespace neutrond::cache {

/// Thread-safe. Callers share the entries' bytes, so eviction takes nothing from them.
class MemoryTier {
 public:
  MemoryTier(uint64_t limit_bytes, Counters& counters) : limit_bytes_(limit_bytes), counters_(counters) {}

  std::optional<Entry> load(const Key& key);
  /// False if the entry is larger than the limit, or than what other accounts' shares leave of it.
  bool store(const Entry& entry);
  void purge(Purge& purge);
  void describe(TierStatistics& statistics) const;

 private:
  const uint64_t limit_bytes_;
  Counters& counters_;
  mutable std::mutex mutex_;
  Lru<Entry> entries_;
};

}  // namespace neutrond::cache
