#pragma once

#include <memory>
#include <mutex>
#include <stop_token>
#include <unordered_map>

#include "server/cache/cache.h"
#include "server/cache/counters.h"

namespace neutrond::cache {

/// Work in flight, and the calls that wait for it. Thread-safe. No callback runs under its lock.
class Flights {
 public:
  struct Flight;

  explicit Flights(Counters& counters) : counters_(counters) {}

  /// Adds the call to its key's flight. If there was none, returns the new one, which the caller must
  /// complete. A call that bypasses the cache always runs alone.
  std::shared_ptr<Flight> join_or_start(const Call& call, Callback done);
  /// False if there is no flight to join.
  bool join(const Call& call, Callback done);
  /// Answers the calls that still wait. Completing it again does nothing.
  void complete(Flight& flight, const OrFailure<Outcome>& result);
  void report(const Key& key, const Progress& progress) const;

  /// Fires when the last call has left.
  static std::stop_token abandonment(const Flight& flight);

  void describe(Statistics& statistics) const;

 private:
  struct Waiter;

  std::shared_ptr<Flight> find(const Call& call) const;
  void add_waiter(std::unique_lock<std::mutex> lock, const std::shared_ptr<Flight>& flight, const Call& call,
                  Callback done);
  void leave(Flight& flight, const Waiter& waiter);
  void close(const Flight& flight);

  Counters& counters_;
  mutable std::mutex mutex_;
  std::unordered_map<Digest, std::shared_ptr<Flight>, DigestHash> open_;
  uint64_t waiting_ = 0;
};

}  // namespace neutrond::cache
