#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/host/address.h"

namespace neutrond::telemetry {

/// Called on the server's threads.
struct HttpSources {
  std::function<std::string()> metrics;
  std::function<bool()> ready;
};

/// Serves /metrics, /healthz and /readyz. Once the result is dropped, `sources` are never called again.
/// The port stays open until the process exits, because stopping CivetWeb takes two seconds.
Result<std::shared_ptr<const void>> serve_http(const Address& address, HttpSources sources);

}  // namespace neutrond::telemetry
