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
  /// The same, but a refusal is the caller's to report.
  RedisResult<RedisReply> attempt(std::initializer_list<std::string_view> words);
  /// Gives `take` the names that start with `prefix`, a page at a time. A name may come twice.
  RedisResult<> scan(const std::string& prefix,
                     const std::function<RedisResult<>(const std::vector<std::string>&)>& take);

  /// The outcome of a write that is made regularly. A change is reported.
  void note_writability(const RedisResult<>& write);
  /// Why Redis cannot be read or cannot be written, or empty.
  std::string fault() const;
  bool takes_writes() const { return fault().empty(); }

 private:
  RedisResult<std::vector<RedisReply>> exchange(const RedisCommands& commands);
  RedisResult<RedisConnection> connect() const;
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
  std::string outage_;   // Its cause, or empty while Redis is up.
  std::string refusal_;  // Of the last regular write, or empty.
  std::chrono::steady_clock::time_point reconnected_;
  std::jthread prober_;
};

}  // namespace neutrond::cache
