#include "server/admission/worker_pool.h"

#include <algorithm>
#include <system_error>

namespace neutrond {

using namespace std::chrono_literals;

WorkerPool::WorkerPool(std::string name, PoolLimits limits, int64_t transfer_bytes)
    : name_(std::move(name)),
      limits_(limits),
      running_limit_bytes_(limits.memory_bytes - transfer_bytes),
      transfers_(fmt::format("the models and results of its {} lane", name_), transfer_bytes) {
  for (int i = 0; i < limits.workers; ++i) workers_.emplace_back(std::bind_front(&WorkerPool::serve, this));
}

WorkerPool::~WorkerPool() {
  Turns<Task> waiting;
  std::deque<Task> started;
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  for (auto& worker : workers_) worker.request_stop();
  workers_.clear();
  const std::lock_guard lock(mutex_);
  std::swap(waiting, turns_);
  std::swap(started, started_);
}

Result<> WorkerPool::submit(std::function<void()> task, TaskTerms terms) {
  const uint64_t ticket = ++tickets_;
  const std::string account = terms.account;
  const std::function<void()> drop_it = [this, ticket] { drop(ticket); };
  if (terms.input) terms.input->on_revoke(drop_it);
  auto on_abandoned = std::make_unique<std::stop_callback<std::function<void()>>>(terms.abandoned, drop_it);
  Task added{ticket, std::move(task), std::move(terms), std::move(on_abandoned)};

  std::unique_lock lock(mutex_);
  if (added.terms.abandoned.stop_requested()) return {};
  turns_.add(account, std::move(added));
  start_tasks();
  if (turns_.waiting() <= limits_.max_queued) return {};

  const Line& longest = *longest_line();
  const bool displaces =
      std::ssize(longest.waiting) > waiting_of(account) && longest.waiting.back().terms.displaced;
  const std::optional<Task> dropped = take_out(displaces ? longest.waiting.back().ticket : ticket);
  lock.unlock();
  if (!displaces) return queue_is_full();
  if (dropped) dropped->terms.displaced();
  return {};
}

Result<> WorkerPool::check_room(const std::string& account, int64_t input_bytes) const {
  RETURN_IF_ERROR(transfers_.check_room(account, input_bytes));
  const std::lock_guard lock(mutex_);
  if (turns_.waiting() < limits_.max_queued) return {};
  const auto own = turns_.lines().find(account);
  const int waiting = waiting_of(account);
  if (waiting == 0 && has_worker_for(own == turns_.lines().end() ? 0 : own->second.running)) return {};
  if (const Line* longest = longest_line(); longest && std::ssize(longest->waiting) > waiting + 1) return {};
  return queue_is_full();
}

void WorkerPool::sponsor(const std::string& name, const std::string& account) {
  const std::lock_guard lock(mutex_);
  const int waiting = waiting_of(account);
  std::optional<Task> moved = turns_.remove([&](const Line& line, const Task& task) {
    if (task.terms.name != name || line.account == account) return false;
    const auto place = std::ranges::find(line.waiting, task.ticket, &Task::ticket);
    return std::distance(line.waiting.begin(), place) >= waiting;
  });
  if (!moved) return;
  moved->terms.account = account;
  if (moved->terms.sponsored) moved->terms.sponsored(account);
  turns_.add(account, *std::move(moved));
  start_tasks();
}

std::chrono::milliseconds WorkerPool::retry_hint() const {
  const std::lock_guard lock(mutex_);
  return std::clamp(std::chrono::ceil<std::chrono::milliseconds>(typical_task_ / limits_.workers), 50ms,
                    5000ms);
}

PoolLoad WorkerPool::load() const {
  int64_t reserved = transfers_.held_bytes();
  const std::lock_guard lock(mutex_);
  for (const auto& [account, bytes] : running_bytes_) reserved += bytes;
  return {name_, limits_, turns_.running(), turns_.waiting(), reserved};
}

void WorkerPool::describe(UsageByAccount& usage) const {
  transfers_.describe(usage);
  const std::lock_guard lock(mutex_);
  for (const auto& [account, bytes] : running_bytes_) usage[account].reserved_bytes += bytes;
  for (const auto& [account, line] : turns_.lines()) {
    usage[account] += {.running = line.running, .queued = static_cast<int>(line.waiting.size())};
  }
}

void WorkerPool::drop(uint64_t ticket) {
  std::optional<Task> dropped;
  const std::lock_guard lock(mutex_);
  dropped = take_out(ticket);
}

std::unexpected<Error> WorkerPool::queue_is_full() const {
  return fail(ErrorCode::busy,
              "the daemon is busy: its {} queue is full, with {} waiting, and you have your share of it",
              name_, limits_.max_queued);
}

std::optional<WorkerPool::Task> WorkerPool::take_out(uint64_t ticket) {
  auto taken = turns_.remove([&](const Line& /*line*/, const Task& task) { return task.ticket == ticket; });
  start_tasks();  // Others may have been leaving the memory to it.
  return taken;
}

int WorkerPool::waiting_of(const std::string& account) const {
  const auto found = turns_.lines().find(account);
  return found == turns_.lines().end() ? 0 : static_cast<int>(found->second.waiting.size());
}

const WorkerPool::Line* WorkerPool::longest_line() const {
  const auto longest = std::ranges::max_element(
      turns_.lines(), {}, [](const auto& named) { return named.second.waiting.size(); });
  return longest == turns_.lines().end() ? nullptr : &longest->second;
}

bool WorkerPool::has_worker_for(int running_already) const {
  return turns_.running() < limits_.workers + (running_already == 0 ? kSpareWorkers : 0);
}

const WorkerPool::Line* WorkerPool::next_line() const {
  const int64_t limit = running_limit_bytes_;
  bool is_first = true;
  for (const Line* line : turns_.in_order()) {
    if (!has_worker_for(line->running)) break;
    const int64_t needed = counted_bytes(line->waiting.front().terms.memory_bytes, limit);
    // Memory cannot be taken back from a running task either, so a quarter is kept for those that have none.
    const int64_t usable = line->running == 0 ? limit : limit - limit / 4;
    // What comes free is left to the first in turn, or a large task would never start. Small ones may pass.
    const bool may_go = is_first || (line->running == 0 && needed <= limit / 16);
    if (may_go && counted_running_bytes_ + needed <= usable) return line;
    is_first = false;
  }
  return nullptr;
}

void WorkerPool::start_tasks() {
  while (const Line* line = closing_ ? nullptr : next_line()) {
    const TaskTerms& terms = started_.emplace_back(turns_.start(line->account)).terms;
    counted_running_bytes_ += counted_bytes(terms.memory_bytes, running_limit_bytes_);
    running_bytes_[terms.account] += terms.memory_bytes;
    wake_.notify_one();
    if (std::ssize(workers_) >= turns_.running()) continue;
    try {
      workers_.emplace_back(std::bind_front(&WorkerPool::serve, this));
    } catch (const std::system_error&) {
      return;  // The task waits for one of the threads that there are.
    }
  }
}

void WorkerPool::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, stop, [this] { return !started_.empty(); }) && !stop.stop_requested()) {
    std::optional<Task> task(std::move(started_.front()));
    started_.pop_front();
    lock.unlock();

    const std::string account = task->terms.account;
    const int64_t memory_bytes = task->terms.memory_bytes;
    task->terms.input.reset();  // `memory_bytes` covers it from here on.
    const auto start = std::chrono::steady_clock::now();
    task->run();
    task.reset();
    const auto took = std::chrono::steady_clock::now() - start;

    lock.lock();
    typical_task_ += (took - typical_task_) / 4;
    counted_running_bytes_ -= counted_bytes(memory_bytes, running_limit_bytes_);
    running_bytes_[account] -= memory_bytes;
    if (running_bytes_[account] == 0) running_bytes_.erase(account);
    turns_.end(account);
    start_tasks();
  }
}

}  // namespace neutrond
