#pragma once

#include <chrono>
#include <stop_token>

namespace neutrond::cache {

using Time = std::chrono::system_clock::time_point;

/// The real clock, which tests override. Thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;

  virtual Time now();
  /// Returns early if `stop` fires.
  virtual void sleep(std::chrono::milliseconds duration, const std::stop_token& stop);
};

}  // namespace neutrond::cache
