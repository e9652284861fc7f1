#include "server/admission/worker_pool.h"

#include <algorithm>
#include <iterator>

#include "common/base/quantities.h"

namespace neutrond {

using namespace std::chrono_literals;

WorkerPool::WorkerPool(std::string name, PoolLimits limits) : name_(std::move(name)), limits_(limits) {
  for (int i = 0; i < limits.workers; ++i) {
    workers_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
  }
}

WorkerPool::~WorkerPool() {
  for (auto& worker : workers_) worker.request_stop();
}

Result<> WorkerPool::submit(std::function<void()> task, std::stop_token abandoned) {
  drop_abandoned();
  {
    const std::lock_guard lock(mutex_);
    RETURN_IF_ERROR(check_room_locked());
    queue_.push_back({std::move(task), std::move(abandoned)});
  }
  wake_.notify_one();
  return {};
}

Result<> WorkerPool::check_room() const {
  const std::lock_guard lock(mutex_);
  return check_room_locked();
}

Result<> WorkerPool::check_room_locked() const {
  if (running_ + queued_locked() < limits_.workers + limits_.max_queued) return {};
  return fail(ErrorCode::busy, "the daemon is busy: its {} queue is full, with {} running and {} waiting",
              name_, limits_.workers, limits_.max_queued);
}

int WorkerPool::queued_locked() const {
  return static_cast<int>(std::ranges::count_if(queue_, &Waiting::is_wanted));
}

void WorkerPool::drop_abandoned() {
  // Declared first, so that the tasks die outside the lock: their captures may call back into this pool.
  std::vector<Waiting> dropped;
  const std::lock_guard lock(mutex_);
  const auto unwanted = std::ranges::stable_partition(queue_, &Waiting::is_wanted);
  std::ranges::move(unwanted, std::back_inserter(dropped));
  queue_.erase(unwanted.begin(), unwanted.end());
}

Result<Reservation> WorkerPool::reserve(int64_t bytes) {
  drop_abandoned();
  int64_t taken = reserved_->load();
  do {
    if (taken > 0 && taken + bytes > limits_.memory_bytes) {
      return fail(ErrorCode::busy,
                  "the daemon is busy: this job needs {}, and others hold {} of the {} for {} jobs",
                  size_text(bytes), size_text(taken), size_text(limits_.memory_bytes), name_);
    }
  } while (!reserved_->compare_exchange_weak(taken, taken + bytes));
  return Reservation(nullptr, [reserved = reserved_, bytes](const void*) { *reserved -= bytes; });
}

std::chrono::milliseconds WorkerPool::retry_hint() const {
  const std::lock_guard lock(mutex_);
  return std::clamp(std::chrono::ceil<std::chrono::milliseconds>(typical_task_ / limits_.workers), 50ms,
                    5000ms);
}

PoolLoad WorkerPool::load() const {
  const std::lock_guard lock(mutex_);
  return {name_, limits_, running_, queued_locked(), reserved_->load()};
}

void WorkerPool::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, stop, [this] { return !queue_.empty(); }) && !stop.stop_requested()) {
    auto task = std::move(queue_.front().task);
    queue_.pop_front();
    ++running_;
    lock.unlock();

    const auto start = std::chrono::steady_clock::now();
    task();
    task = nullptr;  // Its captures may call back into this pool.
    const auto took = std::chrono::steady_clock::now() - start;

    lock.lock();
    --running_;
    typical_task_ += (took - typical_task_) / 4;
  }
}

}  // namespace neutrond
