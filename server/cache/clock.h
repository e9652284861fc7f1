#pragma once

#include <chrono>
#include <stop_token>

#include "common/host/process.h"

namespace neutrond::cache {

using Time = std::chrono::system_clock::time_point;

/// The real clock, which tests override. Thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;

  virtual Time now() { return std::chrono::system_clock::now(); }
  virtual void sleep(std::chrono::milliseconds duration, const std::stop_token& stop) {
    sleep_unless_stopped(duration, stop);
  }
};

}  // namespace neutrond::cache
