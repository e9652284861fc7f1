#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "common/base/error.h"
#include "server/admission/budget.h"
#include "server/admission/turns.h"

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

/// What a pool must know of a task.
struct TaskTerms {
  std::string account;
  /// Once it fires, a task that still waits gives up its place and its input.
  std::stop_token abandoned;
  /// What the task needs while it runs.
  int64_t memory_bytes = 0;
  /// What it holds of transfers() while it waits. If that is taken back, the task is dropped.
  std::shared_ptr<Budget::Claim> input;
  /// For sponsor().
  std::string name;
  /// Called if the task loses its place to another account's. Only a task that has it can.
  std::function<void()> displaced;
  /// Told, before the task starts and under the pool's lock, to whose line sponsor() has moved it.
  std::function<void(const std::string&)> sponsored;
};

/// Threads, a bounded queue and memory, which accounts share equally. What one leaves idle the others may
/// take, and it gets it back when it comes: a worker at once, and a place in a full queue at the cost of
/// the newest task in the longest line. Metrics and `neutronc status` call it a lane. Thread-safe.
class WorkerPool {
 public:
  /// A task cannot be asked to give its worker back, so an account with none running may go beyond the
  /// limit by one, and so many accounts at once.
  static constexpr int kSpareWorkers = 16;

  /// Of `limits.memory_bytes`, `transfer_bytes` are for transfers(), and the rest for running tasks.
  WorkerPool(std::string name, PoolLimits limits, int64_t transfer_bytes = 0);
  /// Waits for the running tasks and drops the queued ones.
  ~WorkerPool();

  /// Refuses at once, as `busy`, if the task can neither start nor have a place. It may drop another.
  Result<> submit(std::function<void()> task, TaskTerms terms = {});
  /// Whether the account has a place now, and room for an input of this size.
  Result<> check_room(const std::string& account, int64_t input_bytes) const;
  /// Moves a waiting task to the line of another account that wants it too, if it is nearer the front there.
  void sponsor(const std::string& name, const std::string& account);

  /// The memory of inputs that are arriving or waiting, and of results that are being sent.
  Budget& transfers() { return transfers_; }

  /// About when a worker will next come free.
  std::chrono::milliseconds retry_hint() const;
  PoolLoad load() const;
  void describe(UsageByAccount& usage) const;

 private:
  /// Its members may call back into the pool as they go, so none is destroyed under the lock.
  struct Task {
    uint64_t ticket = 0;
    std::function<void()> run;
    TaskTerms terms;
    std::unique_ptr<std::stop_callback<std::function<void()>>> on_abandoned;
  };
  using Line = Turns<Task>::Line;

  void drop(uint64_t ticket);
  std::unexpected<Error> queue_is_full() const;
  void serve(const std::stop_token& stop);

  // These need the lock.
  std::optional<Task> take_out(uint64_t ticket);
  int waiting_of(const std::string& account) const;
  const Line* longest_line() const;
  bool has_worker_for(int running_already) const;
  const Line* next_line() const;
  void start_tasks();

  const std::string name_;
  const PoolLimits limits_;
  const int64_t running_limit_bytes_;
  Budget transfers_;
  std::atomic<uint64_t> tickets_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable_any wake_;
  Turns<Task> turns_;
  std::deque<Task> started_;  // Counted as running, and about to be picked up.
  int64_t counted_running_bytes_ = 0;
  std::map<std::string, int64_t> running_bytes_;
  std::chrono::nanoseconds typical_task_{};
  bool closing_ = false;
  std::vector<std::jthread> workers_;
};

}  // namespace neutrond
