#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/admission/worker_pool.h"
#include "server/cache/statistics.h"

namespace neutrond::telemetry {

/// The figures that their owners keep, read at the moment of a scrape.
struct Snapshot {
  cache::Statistics cache;
  std::vector<PoolLoad> pools;
  int64_t open_calls = 0;
  UsageByAccount tenants;
};

/// The daemon's Prometheus metrics. No label comes from a client, so the series are bounded. Thread-safe.
class Metrics {
 public:
  explicit Metrics(const std::string& build_id);
  ~Metrics();

  void request_ended(std::string_view rpc, std::string_view code, std::chrono::nanoseconds took);
  void stage_ended(std::string_view stage, std::chrono::nanoseconds took);
  void toolchain_ran(std::string_view toolchain, std::string_view outcome, std::chrono::nanoseconds took);
  void received(size_t bytes);
  void sent(size_t bytes);
  void files_loaded(const std::string& files, bool succeeded);
  void certificate_expires(const std::string& setting, std::chrono::sys_seconds when);

  /// In Prometheus's text format.
  std::string text(const Snapshot& now) const;

 private:
  struct Families;
  std::unique_ptr<Families> families_;
};

}  // namespace neutrond::telemetry
