#pragma once

#include <memory>
#include <mutex>
#include <utility>

namespace neutrond {

/// A value that one thread replaces while others use it. A reader keeps what it got. Thread-safe.
template <typename T>
class Replaceable {
 public:
  explicit Replaceable(T value = {}) { set(std::move(value)); }

  std::shared_ptr<const T> get() const {
    const std::lock_guard lock(mutex_);
    return value_;
  }
  void set(T value) {
    auto other = std::make_shared<const T>(std::move(value));
    const std::lock_guard lock(mutex_);
    value_.swap(other);
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const T> value_;
};

}  // namespace neutrond
