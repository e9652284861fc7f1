#pragma once

#include <deque>
#include <mutex>
#include <set>
#include <thread>

#include "server/cache/redis/client.h"
#include "server/cache/redis/purge_log.h"
#include "server/cache/tiers.h"

namespace neutrond::cache {

/// This replica among those that share Redis. Thread-safe.
///
/// Each keeps reading a log of purges, applies the new ones to its own memory and disk, and says so under a
/// key that lapses when it dies. That write also shows whether Redis takes any.
class Fleet {
 public:
  /// Has applied the purges that it missed by the time it returns, if Redis is up. `directory` may be null.
  Fleet(RedisClient& client, const RedisConfig& config, Tiers& entries, Directory* directory,
        Counters& counters);
  ~Fleet();

  /// Here, in Redis, and on every replica that is up.
  Purged purge(const std::vector<Selection>& selections);

 private:
  void keep_in_touch(const std::stop_token& stop);
  /// Brings the log in Redis and this replica up to date with each other.
  RedisResult<> synchronize();
  RedisResult<> read_log();
  void apply(const PurgeLog& news);
  /// False if another replica wrote first.
  RedisResult<bool> write_log();
  RedisResult<> report(std::chrono::milliseconds lasting);
  void remember(const PurgeLog& news);
  /// Logs a purge that this replica has made, and waits for the others.
  RedisResult<> spread(const std::vector<Selection>& selections, Purged& purged);

  RedisClient& client_;
  const RedisConfig config_;
  const RedisLayout layout_;
  const std::string log_name_;
  const std::string own_name_;
  Tiers& entries_;
  Directory* const directory_;
  Counters& counters_;

  std::mutex mutex_;
  PurgeLog applied_;
  PurgeLog shared_;          // As Redis had it last,
  std::string shared_head_;  // and its first bytes.
  bool shared_is_foreign_ = false;
  std::shared_ptr<const SigningKeys> signed_with_;
  std::deque<std::string> receipts_;  // The latest purges' ids, each with whether it succeeded here.
  std::jthread thread_;
};

}  // namespace neutrond::cache
