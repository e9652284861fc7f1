#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/cache/entry.h"
#include "server/cache/purge.h"
#include "server/cache/redis/client.h"

namespace neutrond::cache {

/// One Redis string an entry. Thread-safe.
class RedisTier {
 public:
  struct Loaded {
    Entry entry;
    EncodedEntry encoded;
  };

  RedisTier(RedisClient& client, std::string_view kind, const RedisConfig& config, Counters& counters);

  /// Renews the entry's expiry, or removes it if it is damaged.
  std::optional<Loaded> load(const Digest& key);
  /// Ignores an entry that is larger than the limit.
  void store(const Digest& key, const EncodedEntry& entry);
  void purge(Purge& purge);
  void describe(TierStatistics& statistics) const;

 private:
  std::string name_of(const Digest& key) const { return prefix_ + key.hex(); }
  RedisResult<> purge_all_selected(Purge& purge);
  RedisResult<> purge_among(std::vector<Digest> keys, Purge& purge);
  RedisResult<std::vector<Digest>> select_by_head(const std::vector<Digest>& keys, const Purge& purge);

  RedisClient& client_;
  const std::string prefix_;
  const std::chrono::seconds expiry_;
  const uint64_t max_entry_bytes_;
  Counters& counters_;
};

}  // namespace neutrond::cache
