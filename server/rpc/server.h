#pragma once

#include <chrono>
#include <memory>

#include "common/host/address.h"
#include "common/host/certificates.h"
#include "common/host/replaceable.h"
#include "server/admission/access.h"
#include "server/admission/open_calls.h"
#include "server/jobs/dispatcher.h"
#include "server/telemetry/metrics.h"

namespace neutrond::rpc {

/// What it refers to must outlive the server.
struct ServerSettings {
  Address address;
  const Replaceable<Access>& access;
  /// Null for plain text. If there are authorities, a client must show a certificate from one of them.
  const Replaceable<TlsFiles>* tls = nullptr;
  std::chrono::milliseconds stream_idle{};
};

/// The gRPC server, with health and reflection. `dispatcher` and `metrics` must outlive it.
class Server {
 public:
  static Result<std::unique_ptr<Server>> start(const ServerSettings& settings, jobs::Dispatcher& dispatcher,
                                               telemetry::Metrics& metrics);
  /// Ends the calls that are still open, in a way that tells their clients to try again.
  virtual ~Server() = default;

  /// Takes connections from now on. Fails as `busy` if another process has the address.
  virtual Result<> listen() = 0;
  /// Frees the address, and has clients and proxies connect anew for their next call. Open calls go on. Call
  /// it once.
  virtual void stop_listening() = 0;
  /// What gRPC's health service answers.
  virtual void set_ready(bool ready) = 0;
  /// Refuses every new job, even a hit. Open calls go on.
  virtual void refuse_jobs() = 0;
  virtual const OpenCalls& open_calls() const = 0;
};

}  // namespace neutrond::rpc
