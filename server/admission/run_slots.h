#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <stop_token>

namespace neutrond {

/// Bounds the converter runs of a whole daemon. A semaphore whose waits can be cancelled.
class RunSlots {
 public:
  struct Release {
    void operator()(RunSlots* slots) const {
      const std::lock_guard lock(slots->mutex_);
      --slots->taken_;
      slots->freed_.notify_all();
    }
  };
  using Slot = std::unique_ptr<RunSlots, Release>;

  explicit RunSlots(int count) : count_(count) {}

  int count() const { return count_; }

  /// Null if `stop` fired first.
  Slot take(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    if (!freed_.wait(lock, stop, [&] { return taken_ < count_; }) || stop.stop_requested()) return nullptr;
    ++taken_;
    return Slot(this);
  }

 private:
  const int count_;
  std::mutex mutex_;
  std::condition_variable_any freed_;
  int taken_ = 0;
};

}  // namespace neutrond
