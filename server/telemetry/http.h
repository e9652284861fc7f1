#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/address.h"

struct mg_context;
struct mg_connection;

namespace neutrond::telemetry {

/// Serves /metrics, /healthz and /readyz until it is destroyed.
class HttpServer {
 public:
  /// Called on the server's threads.
  struct Sources {
    std::function<std::string()> metrics;
    std::function<bool()> ready;
  };

  static Result<std::unique_ptr<HttpServer>> start(const Address& address, Sources sources);

  explicit HttpServer(Sources sources) : sources_(std::move(sources)) {}
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

 private:
  int answer(mg_connection* connection) const;

  const Sources sources_;
  mg_context* context_ = nullptr;
};

}  // namespace neutrond::telemetry
