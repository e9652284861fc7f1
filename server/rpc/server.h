#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "common/host/address.h"
#include "server/admission/access.h"
#include "server/admission/open_calls.h"
#include "server/jobs/dispatcher.h"
#include "server/telemetry/metrics.h"

namespace neutrond::rpc {

/// The contents of PEM files.
struct Tls {
  std::string certificate_chain;
  std::string private_key;
  std::string client_authorities;  // If not empty, a client must show a certificate from one of these.
};

struct ServerSettings {
  Address address;
  std::optional<Tls> tls;
  Access access;
  std::chrono::milliseconds stream_idle{};
};

/// The gRPC server, with health and reflection. `dispatcher` and `metrics` must outlive it.
class Server {
 public:
  static Result<std::unique_ptr<Server>> start(const ServerSettings& settings, jobs::Dispatcher& dispatcher,
                                               telemetry::Metrics& metrics);
  /// Ends the calls that are still open, in a way that tells their clients to try again.
  virtual ~Server() = default;

  /// Fails health checks and refuses new jobs. Open calls go on.
  virtual void drain() = 0;
  virtual const OpenCalls& open_calls() const = 0;
};

}  // namespace neutrond::rpc
