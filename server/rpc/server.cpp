#include "server/rpc/server.h"

#include <google/protobuf/stubs/logging.h>
#include <grpc/grpc.h>
#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include <algorithm>
#include <thread>

#include "common/host/process.h"
#include "common/host/tuning.h"
#include "server/rpc/listener.h"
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

void tune(grpc::ServerBuilder& builder, const Address& address) {
  constexpr int kRoomForJob = 1 << 20;
  builder.SetMaxReceiveMessageSize(kMaxChunkBytes + kRoomForJob);
  builder.AddChannelArgument(GRPC_ARG_TCP_MIN_READ_CHUNK_SIZE, kSocketReadBytes);
  // Messages that are still arriving belong to no job's budget yet, nor to a known caller.
  builder.SetResourceQuota(grpc::ResourceQuota("transport").Resize(size_t{1} << 30));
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
      : daemon_{dispatcher, metrics, settings.address, settings.access, settings.tls, settings.stream_idle} {}

  ~GrpcServer() override {
    if (!server_) return;
    set_ready(false);
    refuse_jobs();
    for (const auto& call : daemon_.open_calls.list()) {
      call->abort({ErrorCode::cancelled, "the daemon shut down before the job ended"});
    }
    listener_.reset();
    // Time for those answers to leave. Streams that watch our health end only by this deadline.
    server_->Shutdown(std::chrono::system_clock::now() + 1s);
    if (leaving_ == nullptr) return;
    grpc_completion_queue_pluck(leaving_, this, gpr_inf_future(GPR_CLOCK_MONOTONIC), nullptr);
    grpc_completion_queue_destroy(leaving_);
  }

  Result<> build() {
    grpc::ServerBuilder builder;
    tune(builder, daemon_.address);
    credentials_ = daemon_.tls ? replaceable_credentials(*daemon_.tls) : grpc::InsecureServerCredentials();
    acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, credentials_);
    builder.RegisterService(service_.get());
    server_ = builder.BuildAndStart();
    if (!server_) return fail(ErrorCode::internal, "gRPC's server did not start");
    set_ready(true);
    watchdog_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
    return {};
  }

  Result<> listen() override {
    ASSIGN_OR_RETURN(listener_, Listener::open(daemon_.address, std::bind_front(&GrpcServer::accept, this)));
    return {};
  }

  void stop_listening() override {
    listener_.reset();
    // It sends GOAWAY. Shutdown() would too, but needs a deadline now, at which it cancels the open calls.
    leaving_ = grpc_completion_queue_create_for_pluck(nullptr);
    grpc_server_shutdown_and_notify(server_->c_server(), leaving_, this);
  }

  void set_ready(bool ready) override {
    for (const char* service : {"", "neutrond.v1.CompilerService"})
      server_->GetHealthCheckService()->SetServingStatus(service, ready);
  }

  void refuse_jobs() override { daemon_.open_calls.drain(); }

  const OpenCalls& open_calls() const override { return daemon_.open_calls; }

 private:
  void accept(int listening, int connection) {
    // Only this way does a call learn its socket, and so its user.
    if (daemon_.address.is_socket() && daemon_.tls == nullptr)
      return grpc::AddInsecureChannelFromFd(server_.get(), connection);
    daemon_.local_users.accepted(connection);
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters accepted{listening, connection};
    acceptor_->HandleNewConnection(&accepted);
  }

  void watch(const std::stop_token& stop) const {
    const auto period = std::clamp(daemon_.stream_idle / 4, 10ms, 500ms);
    while (sleep_unless_stopped(period, stop)) {
      for (const auto& call : daemon_.open_calls.list()) call->expire_if_idle(SteadyClock::now());
    }
  }

  Daemon daemon_;
  const std::unique_ptr<grpc::Service> service_ = make_service(daemon_);
  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  std::unique_ptr<Listener> listener_;
  grpc_completion_queue* leaving_ = nullptr;
  std::jthread watchdog_;
};

}  // namespace

Result<std::unique_ptr<Server>> Server::start(const ServerSettings& settings, jobs::Dispatcher& dispatcher,
                                              telemetry::Metrics& metrics) {
  send_library_logs_to_ours();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  auto server = std::make_unique<GrpcServer>(settings, dispatcher, metrics);
  RETURN_IF_ERROR(server->build());
  return server;
}

}  // namespace neutrond::rpc
