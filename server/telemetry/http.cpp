#include "server/telemetry/http.h"

#include <civetweb.h>

#include <mutex>

namespace neutrond::telemetry {
namespace {

struct Endpoints {
  std::mutex mutex;
  HttpSources sources;  // Empty once the daemon is on its way out.

  std::pair<int, std::string> page(std::string_view method, std::string_view path) {
    const std::lock_guard lock(mutex);
    if (method != "GET" && method != "HEAD") return {405, "only GET and HEAD\n"};
    if (!sources.metrics) return {503, "exiting\n"};
    if (path == "/metrics") return {200, sources.metrics()};
    if (path == "/healthz") return {200, "ok\n"};
    if (path != "/readyz") return {404, "this port serves /metrics, /healthz and /readyz\n"};
    const std::string cause = sources.why_not_ready();
    if (cause.empty()) return {200, "ready\n"};
    return {503, cause + '\n'};
  }
};

int answer(mg_connection* connection) {
  const mg_request_info& request = *mg_get_request_info(connection);
  const std::string_view method = request.request_method;
  const auto [status, body] = static_cast<Endpoints*>(request.user_data)
                                  ->page(method, request.local_uri != nullptr ? request.local_uri : "");
  const std::string reply = fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\n"
      "Allow: GET, HEAD\r\nConnection: close\r\n\r\n{}",
      status, mg_get_response_code_text(connection, status), body.size(), method == "HEAD" ? "" : body);
  mg_write(connection, reply.data(), reply.size());
  return status;
}

class CivetServer final : public HttpServer {
 public:
  CivetServer(mg_context* context, std::unique_ptr<Endpoints> endpoints)
      : context_(context), endpoints_(std::move(endpoints)) {}
  ~CivetServer() override {
    if (context_ == nullptr) return;
    Endpoints& kept = *endpoints_.release();  // For CivetWeb's threads, which go on.
    const std::lock_guard lock(kept.mutex);
    kept.sources = {};
  }

  void free_port() override { mg_stop(std::exchange(context_, nullptr)); }

 private:
  mg_context* context_;
  std::unique_ptr<Endpoints> endpoints_;
};

}  // namespace

Result<std::unique_ptr<HttpServer>> HttpServer::start(const Address& address, HttpSources sources) {
  auto endpoints = std::make_unique<Endpoints>();
  endpoints->sources = std::move(sources);
  const std::string port = address.text();
  // With no document root, CivetWeb serves no files.
  const char* options[] = {"listening_ports",    port.c_str(), "num_threads", "8",
                           "request_timeout_ms", "5000",       nullptr};
  const mg_callbacks callbacks{.begin_request = answer};
  mg_context* context = mg_start(&callbacks, endpoints.get(), options);
  if (context == nullptr) {
    return fail(ErrorCode::busy,
                "cannot serve HTTP at {}: the port is taken, or the host is not this machine", port);
  }
  return std::make_unique<CivetServer>(context, std::move(endpoints));
}

}  // namespace neutrond::telemetry
