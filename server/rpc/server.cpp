#include "server/rpc/server.h"

#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <thread>

#include "common/host/process.h"
#include "common/host/tuning.h"
#include "server/rpc/service.h"
#include "server/telemetry/log.h"

namespace neutrond::rpc {
namespace {

using namespace std::chrono_literals;

void send_library_logs_to_ours() {
  using telemetry::Severity;
  gpr_set_log_function([](gpr_log_func_args* entry) {
    const Severity severity = entry->severity == GPR_LOG_SEVERITY_ERROR ? Severity::warning : Severity::info;
    telemetry::log(severity, "grpc", {{"message", entry->message}});
  });
  google::protobuf::SetLogHandler(
      [](auto /*level*/, const char* /*file*/, int /*line*/, const std::string& text) {
        telemetry::log(Severity::warning, "protobuf", {{"message", text}});
      });
}

std::shared_ptr<grpc::ServerCredentials> credentials_for(const std::optional<Tls>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(tls->client_authorities.empty()
                                                ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                                : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls->client_authorities;
  options.pem_key_cert_pairs.push_back({tls->private_key, tls->certificate_chain});
  return grpc::SslServerCredentials(options);
}

void tune(grpc::ServerBuilder& builder, const Address& address) {
  constexpr int kRoomForJob = 1 << 20;
  builder.SetMaxReceiveMessageSize(kMaxChunkBytes + kRoomForJob);
  builder.AddChannelArgument(GRPC_ARG_TCP_MIN_READ_CHUNK_SIZE, kSocketReadBytes);
  // Messages that are still arriving belong to no job's budget yet, nor to a known caller.
  builder.SetResourceQuota(grpc::ResourceQuota("transport").Resize(size_t{1} << 30));
  // Otherwise a second daemon would silently take half of the first one's connections.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 1024);
  // A stream is silent while the converter runs. Pings find the clients whose machine has gone, and
  // clients may ping as well.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
  if (!address.is_socket()) return;
  // A client's pings and deadlines wait behind a write that is blocked. TCP gives up by itself, and a Unix
  // socket never does, so the window of an upload must fit in the 208 KiB that Linux gives the socket.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kChunkBytes);
}

class GrpcServer final : public Server {
 public:
  GrpcServer(const ServerSettings& settings, jobs::Dispatcher& dispatcher, telemetry::Metrics& metrics)
      : daemon_{dispatcher, metrics, settings.access, settings.stream_idle} {}

  ~GrpcServer() override {
    if (!server_) return;
    drain();
    for (const auto& call : daemon_.open_calls.list()) {
      call->abort({ErrorCode::cancelled, "the daemon shut down before the job ended"});
    }
    // Time for those answers to leave. Streams that watch our health end only by this deadline.
    server_->Shutdown(std::chrono::system_clock::now() + 1s);
  }

  Result<> listen(const ServerSettings& settings) {
    const Address& address = settings.address;
    // gRPC would replace the socket without a word.
    if (address.is_socket() && connect_to_socket(address.socket_path)) {
      return fail(ErrorCode::internal, "cannot listen at {}: another process does", address.text());
    }
    grpc::ServerBuilder builder;
    tune(builder, address);
    builder.AddListeningPort(address.target(), credentials_for(settings.tls));
    builder.RegisterService(service_.get());
    server_ = builder.BuildAndStart();
    if (!server_) {
      return fail(ErrorCode::internal, "cannot listen at {}: {}{}", address.text(),
                  address.is_socket() ? "its folder is missing or not writable, or a file is in the way"
                                      : "the port is taken, or the host is not this machine",
                  settings.tls ? ", or the TLS certificate and key are not a matching PEM pair" : "");
    }
    server_->GetHealthCheckService()->SetServingStatus("neutrond.v1.CompilerService", true);
    watchdog_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
    return {};
  }

  void drain() override {
    daemon_.open_calls.drain();
    server_->GetHealthCheckService()->Shutdown();
  }

  const OpenCalls& open_calls() const override { return daemon_.open_calls; }

 private:
  void watch(const std::stop_token& stop) const {
    const auto period = std::clamp(daemon_.stream_idle / 4, 10ms, 500ms);
    while (sleep_unless_stopped(period, stop)) {
      for (const auto& call : daemon_.open_calls.list()) call->expire_if_idle(SteadyClock::now());
    }
  }

  Daemon daemon_;
  const std::unique_ptr<grpc::Service> service_ = make_service(daemon_);
  std::unique_ptr<grpc::Server> server_;
  std::jthread watchdog_;
};

}  // namespace

Result<std::unique_ptr<Server>> Server::start(const ServerSettings& settings, jobs::Dispatcher& dispatcher,
                                              telemetry::Metrics& metrics) {
  send_library_logs_to_ours();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  auto server = std::make_unique<GrpcServer>(settings, dispatcher, metrics);
  RETURN_IF_ERROR(server->listen(settings));
  return server;
}

}  // namespace neutrond::rpc
