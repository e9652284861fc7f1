#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/host/address.h"

namespace neutrond::telemetry {

/// Called on the server's threads.
struct HttpSources {
  std::function<std::string()> metrics;
  std::function<std::string()> why_not_ready;  // Empty while it is.
};

/// Serves /metrics, /healthz and /readyz. Once it is destroyed, its sources are never called again. The port
/// stays open until the process exits, because stopping CivetWeb takes two seconds.
class HttpServer {
 public:
  /// Fails as `busy`, since CivetWeb gives no cause.
  static Result<std::unique_ptr<HttpServer>> start(const Address& address, HttpSources sources);
  virtual ~HttpServer() = default;

  /// Spends that time. Call it once.
  virtual void free_port() = 0;
};

}  // namespace neutrond::telemetry
