#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "server/cache/redis/client.h"

namespace neutrond::cache {

/// Claims on entries that a replica is computing. A lease only saves work: if it lapses, two replicas
/// compute the same entry, and both results are right. Thread-safe.
class Leases {
 public:
  /// Renewed until it is dropped, which must happen before the Leases is destroyed.
  using Lease = std::shared_ptr<void>;

  Leases(RedisClient& client, std::chrono::milliseconds duration);

  /// Null if another holds it.
  RedisResult<Lease> try_acquire(const Digest& key);

 private:
  void release(const std::string& name, const std::string& token);
  void renew_until(const std::stop_token& stop);

  RedisClient& client_;
  const std::chrono::milliseconds duration_;
  std::mutex mutex_;
  std::map<std::string, std::string> names_by_token_;
  std::jthread renewer_;
};

}  // namespace neutrond::cache
