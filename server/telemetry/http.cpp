#include "server/telemetry/http.h"

#include <civetweb.h>

namespace neutrond::telemetry {

Result<std::unique_ptr<HttpServer>> HttpServer::start(const Address& address, Sources sources) {
  auto server = std::make_unique<HttpServer>(std::move(sources));
  const std::string port = address.text();
  // With no document root, CivetWeb serves no files.
  const char* options[] = {"listening_ports",    port.c_str(), "num_threads", "8",
                           "request_timeout_ms", "5000",       nullptr};
  mg_callbacks callbacks{};
  callbacks.begin_request = [](mg_connection* connection) {
    return static_cast<HttpServer*>(mg_get_request_info(connection)->user_data)->answer(connection);
  };
  server->context_ = mg_start(&callbacks, server.get(), options);
  if (server->context_ == nullptr) {
    return fail(ErrorCode::internal,
                "cannot serve HTTP at {}: the port is taken, or the host is not this machine", port);
  }
  return server;
}

HttpServer::~HttpServer() {
  if (context_ != nullptr) mg_stop(context_);
}

int HttpServer::answer(mg_connection* connection) const {
  const mg_request_info& request = *mg_get_request_info(connection);
  const std::string_view method = request.request_method;
  const std::string_view path = request.local_uri != nullptr ? request.local_uri : "";
  const auto reply = [&](int status, std::string_view body) {
    const std::string head = fmt::format(
        "HTTP/1.1 {} {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\n"
        "Allow: GET, HEAD\r\nConnection: close\r\n\r\n",
        status, mg_get_response_code_text(connection, status), body.size());
    mg_write(connection, head.data(), head.size());
    if (method != "HEAD") mg_write(connection, body.data(), body.size());
    return status;
  };

  if (method != "GET" && method != "HEAD") return reply(405, "only GET and HEAD\n");
  if (path == "/metrics") return reply(200, sources_.metrics());
  if (path == "/healthz") return reply(200, "ok\n");
  if (path == "/readyz") return sources_.ready() ? reply(200, "ready\n") : reply(503, "draining\n");
  return reply(404, "this port serves /metrics, /healthz and /readyz\n");
}

}  // namespace neutrond::telemetry
