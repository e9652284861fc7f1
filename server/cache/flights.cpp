#include "server/cache/flights.h"

namespace neutrond::cache {

struct Flights::Waiter {
  Callback done;
  std::function<void(const Progress&)> progress;
  bool started_the_flight = false;
  /// Last, so that it is destroyed first: its destructor waits for a callback that is running elsewhere.
  std::optional<std::stop_callback<std::function<void()>>> on_stop;
};

struct Flights::Flight {
  Key key;
  std::stop_source abandoned;
  /// Whoever takes a waiter out of here, under the lock, answers it.
  std::unordered_map<const Waiter*, std::shared_ptr<Waiter>> waiters;
};

std::shared_ptr<Flights::Flight> Flights::join_or_start(const Call& call, Callback done) {
  std::unique_lock lock(mutex_);
  if (const auto running = find(call)) {
    add_waiter(std::move(lock), running, call, std::move(done));
    return nullptr;
  }
  auto flight = std::make_shared<Flight>();
  flight->key = call.key;
  if (!call.bypass) open_[call.key.digest] = flight;
  add_waiter(std::move(lock), flight, call, std::move(done));
  return flight;
}

bool Flights::join(const Call& call, Callback done) {
  std::unique_lock lock(mutex_);
  const auto running = find(call);
  if (running) add_waiter(std::move(lock), running, call, std::move(done));
  return running != nullptr;
}

void Flights::complete(Flight& flight, const OrFailure<Outcome>& result) {
  std::unique_lock lock(mutex_);
  close(flight);
  const auto waiters = std::exchange(flight.waiters, {});
  waiting_ -= waiters.size();
  lock.unlock();

  // All are counted before any is answered, so that a caller who has its answer sees settled statistics.
  for (const auto& [address, waiter] : waiters) {
    if (!result || waiter->started_the_flight) continue;
    counters_.record(
        {.kind = Event::Kind::shared, .level = flight.key.level, .time_saved = result->compute_time});
  }
  for (const auto& [address, waiter] : waiters) {
    OrFailure<Outcome> answer = result;
    if (answer && !waiter->started_the_flight) answer->source = Source::shared;
    waiter->done(std::move(answer));
  }
}

void Flights::report(const Key& key, const Progress& progress) const {
  std::unique_lock lock(mutex_);
  const auto flight = find({key});
  if (!flight) return;
  const auto waiters = flight->waiters;
  lock.unlock();
  for (const auto& [address, waiter] : waiters) {
    if (waiter->progress) waiter->progress(progress);
  }
}

std::stop_token Flights::abandonment(const Flight& flight) { return flight.abandoned.get_token(); }

void Flights::describe(Statistics& statistics) const {
  const std::lock_guard lock(mutex_);
  statistics.in_flight = open_.size();
  statistics.waiting = waiting_;
}

std::shared_ptr<Flights::Flight> Flights::find(const Call& call) const {
  const auto found = open_.find(call.key.digest);
  return call.bypass || found == open_.end() ? nullptr : found->second;
}

void Flights::add_waiter(std::unique_lock<std::mutex> lock, const std::shared_ptr<Flight>& flight,
                         const Call& call, Callback done) {
  const auto waiter = std::make_shared<Waiter>();
  waiter->done = std::move(done);
  waiter->progress = call.progress;
  waiter->started_the_flight = flight->waiters.empty();
  flight->waiters[waiter.get()] = waiter;
  ++waiting_;
  // From here on the call may be answered, and `call` destroyed.
  const std::stop_token stop = call.stop;
  lock.unlock();

  waiter->on_stop.emplace(stop, [this, weak = std::weak_ptr(flight), &self = *waiter] {
    if (const auto alive = weak.lock()) leave(*alive, self);
  });
}

void Flights::leave(Flight& flight, const Waiter& waiter) {
  std::unique_lock lock(mutex_);
  const auto taken = flight.waiters.extract(&waiter);
  if (!taken) return;
  --waiting_;
  const bool was_last = flight.waiters.empty();
  // A later call must start afresh, or it would inherit this cancellation.
  if (was_last) close(flight);
  lock.unlock();

  if (was_last) flight.abandoned.request_stop();
  waiter.done(fail(ErrorCode::cancelled, "the request was cancelled"));
}

void Flights::close(const Flight& flight) {
  const auto found = open_.find(flight.key.digest);
  if (found != open_.end() && found->second.get() == &flight) open_.erase(found);
}

}  // namespace neutrond::cache
