#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/cache/entry.h"
#include "server/cache/purge.h"
#include "server/cache/redis/client.h"
#include "server/cache/redis/layout.h"

namespace neutrond::cache {

/// One Redis string an entry. Thread-safe.
class RedisTier {
 public:
  struct Loaded {
    Entry entry;
    EncodedEntry encoded;
  };

  RedisTier(RedisClient& client, std::string_view kind, const RedisConfig& config, Counters& counters);

  /// Renews the entry's expiry, if Redis takes writes. Removes one that is damaged or not signed.
  std::optional<Loaded> load(const Digest& key);
  /// Ignores an entry that is larger than the limit.
  void store(const Digest& key, const EncodedEntry& entry);
  void purge(Purge& purge);
  /// Stores a signed copy of each whole entry of layout 1, and returns how many there were.
  RedisResult<uint64_t> sign_plain_entries();
  void describe(TierStatistics& statistics) const;

 private:
  std::string name_of(const Digest& key) const { return prefix_ + key.hex(); }
  RedisResult<RedisReply> read(const std::string& name);
  RedisResult<> write(const Digest& key, const EncodedEntry& entry);
  RedisResult<> purge_under(const std::string& prefix, Purge& purge);
  RedisResult<> purge_among(std::vector<std::string> names, Purge& purge);
  RedisResult<std::vector<std::string>> select_by_head(const std::vector<std::string>& names,
                                                       const Purge& purge);

  RedisClient& client_;
  const RedisLayout layout_;
  const std::string prefix_;
  const std::string plain_prefix_;
  const std::chrono::seconds expiry_;
  const uint64_t max_entry_bytes_;
  Counters& counters_;
};

}  // namespace neutrond::cache
