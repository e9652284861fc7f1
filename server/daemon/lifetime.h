#pragma once

#include <string>

#include "server/daemon/secrets.h"
#include "server/rpc/server.h"
#include "server/telemetry/http.h"

namespace neutrond::startup {

// Each takes effect in Lifetime::run(). They set handlers, because a converter would inherit a signal that
// is blocked or ignored.
void catch_reload_signal();
void catch_stop_signals();

/// The main thread of a daemon that has started: reloading, readiness and the drain.
class Lifetime {
 public:
  Lifetime(const Settings& settings, Secrets& secrets, cache::Cache& cache, jobs::Dispatcher& dispatcher,
           rpc::Server& server)
      : settings_(settings), secrets_(secrets), cache_(cache), dispatcher_(dispatcher), server_(server) {}

  /// Until a signal or idleness has ended it, and it has drained. `http` may be null.
  void run(telemetry::HttpServer* http);
  /// Empty while it is ready. Thread-safe.
  std::string why_not_ready() const { return *why_not_ready_.get(); }

 private:
  /// Does what is due. Returns whether a signal to stop came within `time`.
  bool wait(std::chrono::milliseconds time);
  void update_readiness();
  void drain(std::string_view cause, telemetry::HttpServer* http);

  const Settings& settings_;
  Secrets& secrets_;
  cache::Cache& cache_;
  jobs::Dispatcher& dispatcher_;
  rpc::Server& server_;
  Replaceable<std::string> why_not_ready_;
  SteadyClock::time_point polled_ = SteadyClock::now();
};

}  // namespace neutrond::startup
