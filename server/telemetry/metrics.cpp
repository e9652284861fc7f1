#include "server/telemetry/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>
#include <unistd.h>

#include <fstream>

#include "common/host/build_id.h"

namespace neutrond::telemetry {
namespace {

using prometheus::Labels;

double in_seconds(std::chrono::nanoseconds time) { return std::chrono::duration<double>(time).count(); }

/// A registry whose names share our prefix. Asking for a series twice gives the same one.
struct Registry {
  prometheus::Registry registry;

  auto& counters(const std::string& name, const std::string& help) {
    return prometheus::BuildCounter().Name("neutrond_" + name).Help(help).Register(registry);
  }
  auto& histograms(const std::string& name, const std::string& help) {
    return prometheus::BuildHistogram().Name("neutrond_" + name).Help(help).Register(registry);
  }
  void count(const std::string& name, const std::string& help, const Labels& labels, double value) {
    counters(name, help).Add(labels).Increment(value);
  }
  void gauge(const std::string& name, const std::string& help, const Labels& labels, double value) {
    prometheus::BuildGauge().Name("neutrond_" + name).Help(help).Register(registry).Add(labels).Set(value);
  }
  std::string text() const { return prometheus::TextSerializer().Serialize(registry.Collect()); }
};

void observe(prometheus::Family<prometheus::Histogram>& family, const Labels& labels,
             std::chrono::nanoseconds took) {
  // From a hit in memory to the converter's default time limit.
  static const prometheus::Histogram::BucketBoundaries kBuckets{.001, .0025, .01, .025, .1,  .25,
                                                                1,    2.5,   10,  30,   100, 300};
  family.Add(labels, kBuckets).Observe(in_seconds(took));
}

void add_level(Registry& out, cache::Level level, const cache::LevelStatistics& now) {
  const Labels labels{{"level", std::string(name_of(level))}};
  for (const auto& [tier, hits] :
       {std::pair{"memory", now.memory_hits}, {"disk", now.disk_hits}, {"redis", now.redis_hits}}) {
    out.count("cache_hits_total", "Lookups that found a stored entry.", {*labels.begin(), {"tier", tier}},
              hits);
  }
  out.count("cache_misses_total", "Lookups whose work ran.", labels, now.misses);
  out.count("cache_shared_total", "Lookups answered by identical work in flight.", labels, now.shared);
  out.count("cache_bypassed_total", "Calls that asked not to use the cache.", labels, now.bypassed);
  out.count("cache_saved_seconds_total", "What the work behind hits and shared results had taken.", labels,
            in_seconds(now.time_saved));
}

void add_tier(Registry& out, cache::Tier tier, const cache::TierStatistics& now) {
  if (!now.enabled) return;
  const Labels labels{{"tier", std::string(name_of(tier))}};
  out.gauge("cache_healthy", "0 while the tier refuses writes, or Redis does not answer.", labels,
            now.healthy);
  out.count("cache_writes_total", "Entries written.", labels, now.writes);
  out.count("cache_damaged_total", "Entries that failed their checksum or signature.", labels, now.damaged);
  out.count("cache_errors_total", "Reads and writes that failed.", labels, now.errors);
  if (tier == cache::Tier::redis) return;
  out.count("cache_evictions_total", "Entries dropped to make room.", labels, now.evictions);
  out.gauge("cache_entries", "Entries held.", labels, now.entries);
  out.gauge("cache_bytes", "The size of the entries held.", labels, now.bytes);
  out.gauge("cache_limit_bytes", "The size beyond which entries are evicted.", labels, now.limit_bytes);
}

void add_pool(Registry& out, const PoolLoad& pool) {
  const Labels labels{{"lane", pool.name}};
  out.gauge("jobs_running", "Jobs that hold a worker.", labels, pool.running);
  out.gauge("jobs_running_limit", "Workers.", labels, pool.limits.workers);
  out.gauge("jobs_queued", "Jobs that wait for a worker.", labels, pool.queued);
  out.gauge("jobs_queued_limit", "Jobs that may wait.", labels, pool.limits.max_queued);
  if (pool.limits.memory_bytes == 0) return;
  out.gauge("reserved_bytes", "Memory set aside for admitted jobs.", labels, pool.reserved_bytes);
  out.gauge("reserved_limit_bytes", "The memory budget for jobs.", labels, pool.limits.memory_bytes);
}

void add_tenant(Registry& out, const std::string& tenant, const Usage& now) {
  const Labels labels{{"tenant", tenant}};
  out.gauge("tenant_jobs_running", "The tenant's jobs that hold a worker.", labels, now.running);
  out.gauge("tenant_jobs_queued", "Its jobs that wait for one.", labels, now.queued);
  out.gauge("tenant_conversions_running", "Its converter runs.", labels, now.converting);
  out.gauge("tenant_conversions_waiting", "Its partitions that wait for a converter.", labels,
            now.waiting_to_convert);
  out.gauge("tenant_reserved_bytes", "Memory set aside for its jobs, uploads and downloads.", labels,
            now.reserved_bytes);
  out.count("tenant_converter_seconds_total", "The time of its finished converter runs.", labels,
            now.converter_seconds);
  for (const auto& [tier, bytes] :
       {std::pair{"memory", now.cache_memory_bytes}, {"disk", now.cache_disk_bytes}})
    out.gauge("tenant_cache_bytes", "The size of its entries.", {*labels.begin(), {"tier", tier}}, bytes);
  for (const auto& [outcome, count] :
       {std::pair{"hit", now.hits}, {"miss", now.misses}, {"refused", now.refused}}) {
    out.count("tenant_requests_total", "Its requests that were answered, or refused as busy.",
              {*labels.begin(), {"outcome", outcome}}, count);
  }
}

int64_t resident_bytes() {
  int64_t mapped_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

}  // namespace

struct Metrics::Families : Registry {
  using Counters = prometheus::Family<prometheus::Counter>;
  using Histograms = prometheus::Family<prometheus::Histogram>;

  Counters& requests = counters("requests_total", "Calls that have ended, by gRPC status.");
  Histograms& request_time = histograms("request_seconds", "The time of a call.");
  Histograms& stage_time = histograms("stage_seconds", "The time of one stage of a job.");
  Counters& runs = counters("toolchain_runs_total", "Partitions that a toolchain really converted.");
  Histograms& run_time = histograms("toolchain_run_seconds", "The time of one such run.");
  prometheus::Counter& received = counters("received_bytes_total", "Bytes of models uploaded.").Add({});
  prometheus::Counter& sent = counters("sent_bytes_total", "Bytes of artifacts sent.").Add({});
};

Metrics::Metrics(const std::string& build_id) : families_(std::make_unique<Families>()) {
  families_->gauge("build_info", "Always 1.", {{"version", std::string(version())}, {"build_id", build_id}},
                   1);
}

Metrics::~Metrics() = default;

void Metrics::request_ended(std::string_view rpc, std::string_view code, std::chrono::nanoseconds took) {
  families_->requests.Add({{"rpc", std::string(rpc)}, {"code", std::string(code)}}).Increment();
  observe(families_->request_time, {{"rpc", std::string(rpc)}}, took);
}

void Metrics::stage_ended(std::string_view stage, std::chrono::nanoseconds took) {
  observe(families_->stage_time, {{"stage", std::string(stage)}}, took);
}

void Metrics::toolchain_ran(std::string_view toolchain, std::string_view outcome,
                            std::chrono::nanoseconds took) {
  families_->runs.Add({{"toolchain", std::string(toolchain)}, {"outcome", std::string(outcome)}}).Increment();
  observe(families_->run_time, {{"toolchain", std::string(toolchain)}}, took);
}

void Metrics::received(size_t bytes) { families_->received.Increment(bytes); }

void Metrics::sent(size_t bytes) { families_->sent.Increment(bytes); }

void Metrics::files_loaded(const std::string& files, bool succeeded) {
  families_->count("loads_total", "Readings of changed tokens, certificates and keys, with the first.",
                   {{"files", files}, {"outcome", succeeded ? "ok" : "failed"}}, 1);
  families_->gauge("files_current", "0 while these files are refused, and their last good contents in use.",
                   {{"files", files}}, succeeded);
}

void Metrics::certificate_expires(const std::string& setting, std::chrono::sys_seconds when) {
  families_->gauge("certificate_expiry_timestamp_seconds", "When the certificate that is in use expires.",
                   {{"setting", setting}}, when.time_since_epoch().count());
}

std::string Metrics::text(const Snapshot& now) const {
  Registry out;
  for (const auto level : {cache::Level::request, cache::Level::partition})
    add_level(out, level, now.cache[level]);
  for (const auto tier : {cache::Tier::memory, cache::Tier::disk, cache::Tier::redis}) {
    add_tier(out, tier, now.cache[tier]);
  }
  out.gauge("cache_in_flight", "Keys being looked up or computed.", {}, now.cache.in_flight);
  out.gauge("cache_waiting", "Calls that wait for those keys.", {}, now.cache.waiting);
  out.count("cache_lease_waits_total", "Waits for another replica's work.", {}, now.cache.lease_waits);
  for (const auto& pool : now.pools) add_pool(out, pool);
  for (const auto& [tenant, usage] : now.tenants) add_tenant(out, tenant, usage);
  out.gauge("open_calls", "Compiles and analyses that have begun and not ended.", {}, now.open_calls);
  out.gauge("resident_bytes", "The daemon's resident memory, without its converters.", {}, resident_bytes());
  return families_->text() + out.text();
}

}  // namespace neutrond::telemetry
