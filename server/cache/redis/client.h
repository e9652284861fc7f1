#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "server/cache/cache.h"
#include "server/cache/counters.h"
#include "server/cache/redis/connection.h"

namespace neutrond::cache {

/// A pool of connections that gives up on a failing Redis: after one failure, commands fail at once until
/// a probe in the background succeeds. So an outage delays only the requests that first meet it.
/// Thread-safe. It reports its own failures, and callers need only go on without Redis.
class RedisClient {
 public:
  RedisClient(RedisAddress address, const RedisConfig& config, Counters& counters);

  /// Fails if any command does.
  RedisResult<std::vector<RedisReply>> run_all(const RedisCommands& commands);
  RedisResult<RedisReply> run(std::initializer_list<std::string_view> words);

  bool is_up() const;

 private:
  RedisResult<RedisConnection> take_connection();
  void give_back(RedisConnection connection);
  void mark_down(const std::string& cause);
  void probe();
  void probe_while_down(const std::stop_token& stop);

  const RedisAddress address_;
  const RedisConfig config_;
  Counters& counters_;

  mutable std::mutex mutex_;
  std::condition_variable_any went_down_;
  std::vector<RedisConnection> idle_;
  std::string outage_;  // Its cause, or empty while Redis is up.
  std::jthread prober_;
};

}  // namespace neutrond::cache
