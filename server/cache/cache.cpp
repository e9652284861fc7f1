#include "server/cache/cache.h"

#include <algorithm>
#include <future>

#include "server/cache/flights.h"
#include "server/cache/labels.h"
#include "server/cache/redis/fleet.h"
#include "server/cache/redis/leases.h"
#include "server/cache/tiers.h"

namespace neutrond::cache {
namespace {

/// Some 4,000 labels in memory, and on disk a hundredth as much room as the entries have.
constexpr uint64_t kLabelMemoryBytes = uint64_t{4} << 20;
constexpr uint64_t kEntryBytesPerLabelByte = 100;
/// A reference compile takes milliseconds and the SDK minutes, so the wait for a lease starts short and
/// grows.
constexpr std::chrono::milliseconds kFirstLeasePoll{5};
constexpr std::chrono::milliseconds kLongestLeasePoll{100};

Source source_of(Tier tier) {
  return tier == Tier::memory ? Source::memory : tier == Tier::disk ? Source::disk : Source::redis;
}

std::unexpected<Error> abandoned() { return fail(ErrorCode::cancelled, "every caller has left"); }

Result<std::unique_ptr<RedisClient>> connect_redis(const RedisConfig& config, Counters& counters) {
  if (config.url.empty()) return nullptr;
  ASSIGN_OR_RETURN(RedisAddress address, parse_redis_url(config.url));
  if (config.expiry.count() <= 0 ||
      std::min({config.timeout, config.retry_after, config.lease}).count() <= 0) {
    return fail(ErrorCode::invalid_option,
                "the expiry, timeout, retry time and lease for Redis must be above 0");
  }
  return std::make_unique<RedisClient>(std::move(address), config, counters);
}

}  // namespace

class Cache::State {
 public:
  class Task;

  explicit State(const Config& config) : counters(config.observer), clock(config.clock) {}

  Result<> open(const Config& config) {
    ASSIGN_OR_RETURN(redis, connect_redis(config.redis, counters));
    if (redis) leases.emplace(*redis, config.redis.lease);
    if (!config.directory.empty() && config.disk_bytes > 0) {
      ASSIGN_OR_RETURN(directory, Directory::open(config, counters));
    }
    const auto settings = [&](std::string_view kind, uint64_t memory_bytes, uint64_t disk_bytes) {
      return Tiers::Settings{kind, memory_bytes, directory.get(), disk_bytes, redis.get(), config.redis};
    };
    entries.emplace(settings("entries", config.memory_bytes, config.disk_bytes), counters);
    labels.emplace(settings("labels", kLabelMemoryBytes, config.disk_bytes / kEntryBytesPerLabelByte),
                   label_counters);
    if (redis) fleet.emplace(*redis, config.redis, *entries, directory.get(), counters);
    return {};
  }

  std::optional<Outcome> count_hit(std::optional<Tiers::Found> found) {
    if (!found) return std::nullopt;
    Entry& entry = found->entry;
    counters.record({Event::Kind::hit, entry.key.level, found->tier, entry.compute_time});
    return Outcome{std::move(entry.parts), source_of(found->tier), entry.compute_time};
  }

  /// Gives a computed entry to `answer_early` too, if later calls can find it while it is being written.
  OrFailure<Outcome> find_or_compute(const Key& key, Compute work, const std::stop_token& stop,
                                     const Callback& answer_early) {
    Leases::Lease lease;
    for (auto pause = kFirstLeasePoll;; pause = std::min(2 * pause, kLongestLeasePoll)) {
      if (stop.stop_requested()) return abandoned();
      if (auto hit = count_hit(entries->find(key))) return *std::move(hit);
      if (!leases || lease) break;

      RedisResult<Leases::Lease> acquired = leases->try_acquire(key.digest);
      if (!acquired) break;
      lease = *std::move(acquired);
      // Even with the lease it looks once more: the last holder may have finished since the lookup.
      if (lease) continue;
      if (pause == kFirstLeasePoll) counters.record({Event::Kind::lease_wait, key.level, Tier::redis});
      clock->sleep(pause, stop);
    }

    const uint64_t purge_mark = entries->purge_mark();
    ASSIGN_OR_RETURN(Outcome outcome, compute(key, work, stop, Source::computed));
    work = nullptr;  // Its share of the memory budget must be free for the caller's next request.
    // The lease lasts until Redis has the entry.
    entries->store_unless_purged({key, outcome.parts, outcome.compute_time}, purge_mark,
                                 [&] { answer_early(outcome); });
    return outcome;
  }

  OrFailure<Outcome> compute(const Key& key, const Compute& work, const std::stop_token& stop,
                             Source source) {
    if (stop.stop_requested()) return abandoned();
    counters.record({source == Source::bypassed ? Event::Kind::bypassed : Event::Kind::miss, key.level});
    const auto start = std::chrono::steady_clock::now();
    ASSIGN_OR_RETURN(Parts parts, work(stop));
    return Outcome{std::move(parts), source, std::chrono::steady_clock::now() - start};
  }

  Counters counters;
  Counters label_counters;  // Labels are not entries, and stay out of the statistics.
  std::shared_ptr<Clock> clock;
  std::unique_ptr<Directory> directory;
  std::unique_ptr<RedisClient> redis;
  std::optional<Leases> leases;
  std::optional<Tiers> entries;
  std::optional<Tiers> labels;
  std::optional<Fleet> fleet;
  Flights flights{counters};
};

/// Completes its flight whatever happens: when it is run, refused or dropped.
class Cache::State::Task {
 public:
  Task(State& state, std::shared_ptr<Flights::Flight> flight, Key key, bool bypass, Compute work)
      : state_(state),
        flight_(std::move(flight)),
        key_(std::move(key)),
        bypass_(bypass),
        work_(std::move(work)) {}
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  ~Task() {
    if (flight_) complete(fail(ErrorCode::busy, "the daemon is busy: the job lost its place in the queue"));
  }

  void run() { complete(outcome()); }
  /// Only the first call counts.
  void complete(const OrFailure<Outcome>& result) {
    if (flight_) state_.flights.complete(*std::exchange(flight_, nullptr), result);
  }

 private:
  OrFailure<Outcome> outcome() {
    Compute work = std::exchange(work_, nullptr);  // It owns the upload, which should go when it ends.
    const std::stop_token stop = Flights::abandonment(*flight_);
    try {
      return bypass_ ? state_.compute(key_, work, stop, Source::bypassed)
                     : state_.find_or_compute(key_, std::move(work), stop,
                                              std::bind_front(&Task::complete, this));
    } catch (const std::exception& error) {
      return fail(ErrorCode::internal, "the compile stopped on an exception: {}", error.what());
    }
  }

  State& state_;
  std::shared_ptr<Flights::Flight> flight_;
  const Key key_;
  const bool bypass_;
  Compute work_;
};

Result<std::unique_ptr<Cache>> Cache::open(Config config) {
  if (!config.disk) config.disk = std::make_shared<Disk>();
  if (!config.clock) config.clock = std::make_shared<Clock>();
  auto state = std::make_unique<State>(config);
  RETURN_IF_ERROR(state->open(config));
  return std::unique_ptr<Cache>(new Cache(std::move(state)));
}

Cache::Cache(std::unique_ptr<State> state) : state_(std::move(state)) {}
Cache::~Cache() = default;

std::optional<Outcome> Cache::lookup_in_memory(const Key& key) {
  return state_->count_hit(state_->entries->find_in_memory(key));
}

std::optional<Outcome> Cache::lookup(const Key& key) { return state_->count_hit(state_->entries->find(key)); }

void Cache::get_or_compute(const Call& call, Compute work, const Executor& executor, Callback done) {
  if (auto hit = call.bypass ? std::nullopt : lookup_in_memory(call.key)) {
    done(*std::move(hit));
    return;
  }
  Call own = call;  // `done` may run at any moment from here on, and free the caller's.
  auto flight = state_->flights.join_or_start(own, std::move(done));
  if (!flight) return;
  const std::stop_token abandoned = Flights::abandonment(*flight);
  if (abandoned.stop_requested()) return;

  const auto task = std::make_shared<State::Task>(*state_, std::move(flight), std::move(own.key), own.bypass,
                                                  std::move(work));
  if (Result<> accepted = executor([task] { task->run(); }, abandoned); !accepted) {
    task->complete(std::unexpected(std::move(accepted).error()));
  }
}

OrFailure<Outcome> Cache::get_or_compute(const Call& call, Compute work) {
  const auto answer = std::make_shared<std::promise<OrFailure<Outcome>>>();
  std::future<OrFailure<Outcome>> answered = answer->get_future();
  const Executor run_here = [](const std::function<void()>& task, const std::stop_token&) -> Result<> {
    task();
    return {};
  };
  get_or_compute(call, std::move(work), run_here,
                 [answer](OrFailure<Outcome> result) { answer->set_value(std::move(result)); });
  return answered.get();
}

bool Cache::join(const Call& call, Callback done) { return state_->flights.join(call, std::move(done)); }

void Cache::report_progress(const Key& key, const Progress& progress) {
  state_->flights.report(key, progress);
}

MissExplanation Cache::explain_miss(std::string_view tenant, std::string_view label, const Fingerprint& now) {
  return compare_and_remember(*state_->labels, tenant, label, now);
}

Purged Cache::purge(const Selection& selection) {
  auto selections = state_->entries->partitions_behind(selection, Tiers::Reach::redis_too);
  selections.push_back(selection);
  return state_->fleet ? state_->fleet->purge(selections)
                       : state_->entries->purge(selections, Tiers::Reach::this_daemon);
}

bool Cache::discard(const Key& key) { return state_->entries->discard(key.digest).failures.empty(); }

Result<uint64_t> Cache::sign_redis_entries() {
  const auto labels = state_->labels->sign_plain_entries();
  const auto entries = labels ? state_->entries->sign_plain_entries() : labels;
  if (!entries) return fail(ErrorCode::internal, "cannot sign the entries in Redis: {}", entries.error());
  return *entries;
}

void Cache::hand_over_directory() {
  if (state_->directory) state_->directory->hand_over();
}

Statistics Cache::statistics() const {
  Statistics statistics = state_->counters.totals();
  state_->entries->describe(statistics);
  state_->flights.describe(statistics);
  return statistics;
}

}  // namespace neutrond::cache
