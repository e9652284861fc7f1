#include "server/admission/open_calls.h"

namespace neutrond {

/// A call that only waits costs some tens of kilobytes, which no pool's budget counts.
constexpr size_t kMaxOpenCalls = 10'000;

Result<> OpenCalls::add(std::shared_ptr<OpenCall> call, const std::string& account) {
  const std::lock_guard lock(mutex_);
  const OpenCall* key = call.get();
  calls_.emplace(key, Owned{std::move(call), account});
  const size_t own = ++count_by_account_[account];
  if (draining_) return fail(ErrorCode::cancelled, "the daemon is shutting down");
  if (calls_.size() > kMaxOpenCalls && own > kMaxOpenCalls / count_by_account_.size()) {
    return fail(ErrorCode::busy, "the daemon is busy: it has {} open calls", kMaxOpenCalls);
  }
  return {};
}

void OpenCalls::remove(const OpenCall* call) {
  decltype(calls_)::node_type removed;  // Destroyed after the lock is released.
  const std::lock_guard lock(mutex_);
  removed = calls_.extract(call);
  if (removed && --count_by_account_[removed.mapped().account] == 0)
    count_by_account_.erase(removed.mapped().account);
  last_ended_ = SteadyClock::now();
}

void OpenCalls::drain() {
  const std::lock_guard lock(mutex_);
  draining_ = true;
}

bool OpenCalls::draining() const {
  const std::lock_guard lock(mutex_);
  return draining_;
}

size_t OpenCalls::size() const {
  const std::lock_guard lock(mutex_);
  return calls_.size();
}

SteadyClock::duration OpenCalls::idle_time() const {
  const std::lock_guard lock(mutex_);
  return calls_.empty() ? SteadyClock::now() - last_ended_ : SteadyClock::duration::zero();
}

std::vector<std::shared_ptr<OpenCall>> OpenCalls::list() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<OpenCall>> calls;
  calls.reserve(calls_.size());
  for (const auto& [key, owned] : calls_) calls.push_back(owned.call);
  return calls;
}

}  // namespace neutrond
