#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>

namespace neutrond {

/// What one account takes of a daemon. v1::Usage describes the fields.
struct Usage {
  int running = 0;
  int queued = 0;
  int converting = 0;
  int waiting_to_convert = 0;
  int64_t reserved_bytes = 0;
  uint64_t cache_memory_bytes = 0;
  uint64_t cache_disk_bytes = 0;
  uint64_t hits = 0;
  uint64_t misses = 0;
  uint64_t refused = 0;
  double converter_seconds = 0;

  Usage& operator+=(const Usage& more) {
    running += more.running;
    queued += more.queued;
    converting += more.converting;
    waiting_to_convert += more.waiting_to_convert;
    reserved_bytes += more.reserved_bytes;
    cache_memory_bytes += more.cache_memory_bytes;
    cache_disk_bytes += more.cache_disk_bytes;
    hits += more.hits;
    misses += more.misses;
    refused += more.refused;
    converter_seconds += more.converter_seconds;
    return *this;
  }
};

using UsageByAccount = std::map<std::string, Usage>;

/// Counters that outlast the work that they count. Thread-safe.
class Ledger {
 public:
  void add(const std::string& account, const Usage& usage) {
    const std::lock_guard lock(mutex_);
    totals_[totals_.size() < kMostAccounts || totals_.contains(account) ? account : "others"] += usage;
  }

  void describe(UsageByAccount& usage) const {
    const std::lock_guard lock(mutex_);
    for (const auto& [account, total] : totals_) usage[account] += total;
  }

 private:
  /// An authority may issue a new certificate for every build.
  static constexpr size_t kMostAccounts = 10'000;

  mutable std::mutex mutex_;
  UsageByAccount totals_;
};

}  // namespace neutrond
