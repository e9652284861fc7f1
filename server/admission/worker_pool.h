#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "common/base/error.h"

namespace neutrond {

struct PoolLimits {
  int workers = 1;
  int max_queued = 0;
  int64_t memory_bytes = 0;
};

struct PoolLoad {
  std::string name;
  PoolLimits limits;
  int running = 0;
  int queued = 0;
  int64_t reserved_bytes = 0;
};

/// A share of a pool's memory, given back when its last copy goes. It may outlive the pool.
using Reservation = std::shared_ptr<const void>;

/// A pool of threads with a bounded queue and a memory budget. When it is full it refuses at once, as
/// `busy`. Metrics and `neutronc status` call it a lane. Thread-safe.
class WorkerPool {
 public:
  WorkerPool(std::string name, PoolLimits limits);
  /// Waits for the running tasks and drops the queued ones.
  ~WorkerPool();

  /// Once `abandoned` fires, a task that still waits gives up its place and its memory to the next comer.
  Result<> submit(std::function<void()> task, std::stop_token abandoned = {});
  /// Whether submit() would take a task now.
  Result<> check_room() const;
  /// A job larger than the whole budget is admitted while it is alone, or it could never run.
  Result<Reservation> reserve(int64_t bytes);

  /// About when a worker will next come free.
  std::chrono::milliseconds retry_hint() const;
  PoolLoad load() const;

 private:
  struct Waiting {
    std::function<void()> task;
    std::stop_token abandoned;

    bool is_wanted() const { return !abandoned.stop_requested(); }
  };

  Result<> check_room_locked() const;
  int queued_locked() const;
  void drop_abandoned();
  void serve(const std::stop_token& stop);

  const std::string name_;
  const PoolLimits limits_;
  const std::shared_ptr<std::atomic<int64_t>> reserved_ = std::make_shared<std::atomic<int64_t>>(0);

  mutable std::mutex mutex_;
  std::condition_variable_any wake_;
  std::deque<Waiting> queue_;
  int running_ = 0;
  std::chrono::nanoseconds typical_task_{};
  std::vector<std::jthread> workers_;  // Last, so that they end before the rest goes.
};

}  // namespace neutrond
