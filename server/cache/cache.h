#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/host/replaceable.h"
#include "server/cache/fingerprint.h"
#include "server/cache/key.h"
#include "server/cache/statistics.h"

struct ssl_ctx_st;

namespace neutrond::cache {

class Clock;
class Disk;

/// An entry's contents. Holding a part pins it: it outlives eviction, purging and the cache itself.
/// Parts read from disk or Redis are aligned to 16 bytes. The memory limit counts the parts' sizes, so do
/// not store a small slice of a large buffer.
using Parts = std::vector<Bytes>;

enum class Source {
  memory,
  disk,
  redis,
  shared,    // From an identical call that was in flight.
  computed,  // A miss: this call's work ran.
  bypassed,
};

struct Outcome {
  Parts parts;
  Source source = Source::computed;
  /// What the work took, whenever and wherever it ran.
  std::chrono::nanoseconds compute_time{};

  bool reused() const { return source != Source::computed && source != Source::bypassed; }
};

/// The first signs, and any may have signed.
using SigningKeys = std::vector<std::string>;

struct RedisConfig {
  /// redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE] or unix://[[USER]:PASSWORD@]/PATH[?db=DATABASE].
  /// Empty for no shared tier. Log only `redact_redis_url(url)`.
  std::string url;
  /// Since an entry's last use.
  std::chrono::seconds expiry = std::chrono::days(14);
  /// For connecting, and for each round trip. Large entries get more, by their size.
  std::chrono::milliseconds timeout{500};
  /// How long Redis is left alone after it fails.
  std::chrono::milliseconds retry_after{5000};
  /// How long a dead replica holds up the others. A live one renews its lease.
  std::chrono::milliseconds lease{5000};
  uint64_t max_entry_bytes = uint64_t{128} << 20;
  /// How often it looks for other replicas' purges, and tries whether Redis takes writes.
  std::chrono::milliseconds poll{250};
  /// Null to trust whatever Redis holds. This and the next must outlive the cache.
  const Replaceable<SigningKeys>* signing_keys = nullptr;
  /// Needed for rediss://.
  const Replaceable<std::shared_ptr<ssl_ctx_st>>* tls = nullptr;
};

std::string redact_redis_url(std::string_view url);

struct Config {
  uint64_t memory_bytes = uint64_t{256} << 20;
  /// Empty for no disk tier, as is a limit of 0.
  std::string directory;
  uint64_t disk_bytes = uint64_t{4} << 30;
  /// Lets daemons that all set this use one directory at once, as per-user daemons of different builds do.
  bool share_directory = false;
  /// How long to wait for the directory's lock, which a daemon that is shutting down may still hold.
  std::chrono::milliseconds lock_wait{2000};
  RedisConfig redis;
  Observer observer;
  /// Null for the real ones.
  std::shared_ptr<Disk> disk;
  std::shared_ptr<Clock> clock;
};

/// An error, with what the failed work left behind, such as a converter's log. It is never stored.
struct Failure : Error {
  Failure(Error error, Parts evidence = {}) : Error(std::move(error)), evidence(std::move(evidence)) {}

  Parts evidence;
};

template <typename T>
using OrFailure = std::expected<T, Failure>;

struct Progress {
  std::string stage;
  int done = 0;
  int total = 0;
};

/// Computes an entry. It may outlive the call that supplied it, so it must own what it reads, and heed no
/// deadline or cancellation but its argument, which fires when the last interested caller has left.
/// A failure goes to everyone who waits.
using Compute = std::function<OrFailure<Parts>(std::stop_token)>;
/// Called exactly once, on any thread, perhaps before the call that took it returns. It must not block.
using Callback = std::function<void(OrFailure<Outcome>)>;
/// Runs a task on some thread, or refuses. Its refusal becomes the call's error; a task that is dropped
/// unrun fails as `busy`. The token fires when nobody wants the task any more.
using Executor = std::function<Result<>(std::function<void()>, std::stop_token)>;

struct Call {
  Key key;
  /// Fire it on cancellation or at the deadline. The call then fails as `cancelled`, and no other does.
  std::stop_token stop;
  /// Runs the work without reading, sharing or storing anything.
  bool bypass = false;
  /// Hears report_progress() while the call waits, and perhaps just after. It must not block.
  std::function<void(const Progress&)> progress;
};

/// The entries to purge: those that match all that is set, so by default every one.
struct Selection {
  std::optional<Digest> key;
  std::optional<std::string> sdk_version;

  friend auto operator<=>(const Selection&, const Selection&) = default;
};

struct Purged {
  uint64_t entries = 0;  // Each counts once, however many tiers held it.
  /// A sentence for each tier that may still hold some.
  std::vector<std::string> failures;
  uint32_t replicas = 0;  // The others that have confirmed it.
};

/// Both cache levels, over memory, disk and Redis. Every method is thread-safe. Once it is open, a tier's
/// failure costs reuse and never a result.
class Cache {
 public:
  /// Fails if the directory is locked or of a newer format, or the Redis URL is malformed.
  /// A directory that cannot be written, or a Redis that is down, is only reported to the observer.
  static Result<std::unique_ptr<Cache>> open(Config config);
  /// Every task given to an Executor must have ended or been dropped.
  ~Cache();

  /// Never waits for I/O, and copies no contents. Finding nothing counts as nothing.
  std::optional<Outcome> lookup_in_memory(const Key& key);
  /// Tries every tier. Finding nothing counts as nothing: a miss is counted when work runs.
  std::optional<Outcome> lookup(const Key& key);

  /// Looks the key up, and otherwise runs `work` once for all identical calls, here and on replicas that
  /// share Redis. Never blocks: the first call gives one task to `executor`, and the others hold no thread.
  /// Calls are answered once the entry is in memory, and the task then writes it to the disk and to Redis.
  void get_or_compute(const Call& call, Compute work, const Executor& executor, Callback done);
  /// The same, on the calling thread, so the call that computes an entry also waits for the writes.
  /// A cancelled caller whose work others still want finishes it first.
  OrFailure<Outcome> get_or_compute(const Call& call, Compute work);
  /// Waits for an identical call in flight, which spares the caller an upload. If there is none, returns
  /// false and never calls `done`.
  bool join(const Call& call, Callback done);
  /// Tells the calls that wait for `key` how far its work has come.
  void report_progress(const Key& key, const Progress& progress);

  /// Compares with the last fingerprint under this tenant's label, and remembers the new one. May wait
  /// for I/O: call it from the work.
  MissExplanation explain_miss(std::string_view tenant, std::string_view label, const Fingerprint& now);

  /// From this daemon, from Redis and from the replicas that share it, including results that are still
  /// being made or written. A result takes the partitions behind it along. Waits for all of that.
  Purged purge(const Selection& selection);
  /// Removes an entry that the caller cannot use, from this daemon and from Redis. False if a tier kept it.
  bool discard(const Key& key);
  /// Copies what Redis holds unsigned to where replicas with signing keys look. Returns how many entries.
  Result<uint64_t> sign_redis_entries();
  /// Lets a successor open the directory while this cache goes on using it. Call it once.
  void hand_over_directory();
  Statistics statistics() const;

 private:
  class State;
  explicit Cache(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace neutrond::cache
