#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "common/base/error.h"

namespace neutrond {

using SteadyClock = std::chrono::steady_clock;

/// A compile or an analysis, from its call's start to its end. Any thread may call it.
class OpenCall {
 public:
  virtual ~OpenCall() = default;
  virtual void abort(Error error) = 0;
  /// Ends the call if it has been waiting for its client for longer than the daemon allows.
  virtual void expire_if_idle(SteadyClock::time_point now) = 0;
};

/// Owns the open calls, so that they can be counted, watched and drained. Thread-safe.
class OpenCalls {
 public:
  /// Owns `call` even if it refuses it. Of too many, it refuses those of accounts beyond an equal share.
  Result<> add(std::shared_ptr<OpenCall> call, const std::string& account);
  void remove(const OpenCall* call);
  /// Makes add() refuse from now on.
  void drain();

  bool draining() const;
  size_t size() const;
  /// Zero while any call is open.
  SteadyClock::duration idle_time() const;
  std::vector<std::shared_ptr<OpenCall>> list() const;

 private:
  struct Owned {
    std::shared_ptr<OpenCall> call;
    std::string account;
  };

  mutable std::mutex mutex_;
  std::unordered_map<const OpenCall*, Owned> calls_;
  std::unordered_map<std::string, size_t> count_by_account_;
  SteadyClock::time_point last_ended_ = SteadyClock::now();
  bool draining_ = false;
};

}  // namespace neutrond
