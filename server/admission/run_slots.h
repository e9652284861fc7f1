#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "server/admission/turns.h"
#include "server/admission/usage.h"

namespace neutrond {

/// Bounds the converter runs of a whole daemon. A semaphore whose waits can be cancelled, and at which
/// accounts take turns.
class RunSlots {
 public:
  struct Release {
    std::string account;
    std::chrono::steady_clock::time_point taken = std::chrono::steady_clock::now();

    void operator()(RunSlots* slots) const {
      const std::chrono::duration<double> held = std::chrono::steady_clock::now() - taken;
      slots->ledger_.add(account, {.converter_seconds = held.count()});
      const std::lock_guard lock(slots->mutex_);
      slots->turns_.end(account);
      slots->grant();
    }
  };
  using Slot = std::unique_ptr<RunSlots, Release>;

  explicit RunSlots(int count) : count_(count) {}

  int count() const { return count_; }

  /// Null if `stop` fired first.
  Slot take(const std::string& account, const std::stop_token& stop) {
    if (stop.stop_requested()) return {nullptr, Release{}};
    bool granted = false;
    std::unique_lock lock(mutex_);
    turns_.add(account, &granted);
    grant();
    if (granting_.wait(lock, stop, [&] { return granted; })) return {this, Release{account}};
    turns_.remove([&](const auto& /*line*/, const bool* waiter) { return waiter == &granted; });
    return {nullptr, Release{}};
  }

  void describe(UsageByAccount& usage) const {
    ledger_.describe(usage);
    const std::lock_guard lock(mutex_);
    for (const auto& [account, line] : turns_.lines()) {
      usage[account] +=
          {.converting = line.running, .waiting_to_convert = static_cast<int>(line.waiting.size())};
    }
  }

 private:
  void grant() {
    if (turns_.running() == count_ || turns_.waiting() == 0) return;
    *turns_.start(turns_.in_order().front()->account) = true;
    granting_.notify_all();
  }

  const int count_;
  Ledger ledger_;
  mutable std::mutex mutex_;
  std::condition_variable_any granting_;
  Turns<bool*> turns_;
};

}  // namespace neutrond
