#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>

namespace neutrond::rpc {

/// Times the waits for a client in one direction of a stream. Only a step of the transfer starts the clock
/// again, so that a trickle cannot hold memory for ever. Not thread-safe.
class Pace {
 public:
  using Clock = std::chrono::steady_clock;

  /// With the default, any message is a step.
  explicit Pace(size_t step_bytes = 0) : step_bytes_(step_bytes) {}

  /// Begins a transfer, which then lasts for at most kMostSteps time limits.
  void expect(size_t bytes) { *this = Pace(std::max(kLeastStepBytes, bytes / kMostSteps)); }
  size_t step_bytes() const { return step_bytes_; }

  void begin_wait() {
    waiting_ = true;
    if (!timing_) since_ = Clock::now();
    timing_ = true;
  }

  void end_wait(size_t moved_bytes) {
    waiting_ = false;
    moved_bytes_ += moved_bytes;
    if (moved_bytes_ >= step_bytes_) *this = Pace(step_bytes_);
  }

  bool is_overdue(Clock::time_point now, Clock::duration limit) const {
    return waiting_ && now - since_ > limit;
  }

 private:
  static constexpr size_t kLeastStepBytes = 16 << 10;
  static constexpr size_t kMostSteps = 128;

  size_t step_bytes_;
  size_t moved_bytes_ = 0;
  Clock::time_point since_;
  bool timing_ = false;
  bool waiting_ = false;
};

}  // namespace neutrond::rpc
