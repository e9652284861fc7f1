#pragma once

#include <grpcpp/server_context.h>

#include <chrono>
#include <string>

#include "common/host/address.h"
#include "server/admission/access.h"
#include "server/admission/open_calls.h"
#include "server/jobs/request.h"
#include "server/rpc/peers.h"
#include "server/rpc/tls.h"
#include "server/telemetry/metrics.h"

namespace neutrond::rpc {

inline constexpr size_t kMaxChunkBytes = 4 << 20;
/// What the daemon sends, and asks for. It stays in a core's cache between being copied, hashed and sent.
inline constexpr int kChunkBytes = 64 << 10;

/// What every call uses. It outlives them.
struct Daemon {
  jobs::Dispatcher& dispatcher;
  telemetry::Metrics& metrics;
  Address address;
  const Replaceable<Access>& access;
  const Replaceable<TlsFiles>* tls;  // Null for plain text.
  std::chrono::milliseconds stream_idle;
  OpenCalls open_calls;
  ClientCertificates client_certificates;
  LocalUsers local_users;
};

/// What all RPCs share: a call's id, its caller, its status and its one line in the log.
class CallContext {
 public:
  CallContext(Daemon& daemon, grpc::CallbackServerContext& context, std::string_view rpc);

  grpc::Status authenticate();
  grpc::Status authenticate_admin();
  grpc::Status authenticate_for_purge();

  const std::string& id() const { return id_; }
  const Caller& caller() const { return caller_; }
  /// Whether it may purge, and see others' use. Without tokens, only the daemon's own user and root may.
  bool is_operator() const { return is_operator_; }

  /// Notes a job and its end for the log. The second gives the call's status, and sets its retry hint.
  void note(const v1::Job& job);
  grpc::Status note(const jobs::Reply& reply);

  /// The status of a call whose client has gone.
  grpc::Status departure() const;
  /// Counts and logs the call, and returns `status`.
  grpc::Status close(grpc::Status status) const;

 private:
  /// Without tokens, the certificate or the local user tells callers apart.
  void find_account();

  Daemon& daemon_;
  grpc::CallbackServerContext& context_;
  const std::string_view rpc_;
  const std::string id_;
  const SteadyClock::time_point began_ = SteadyClock::now();
  Caller caller_{.tenant = ""};
  bool is_operator_ = false;
  std::string label_;
  std::string_view kind_;
  v1::Run run_;
};

/// The one place where errors become gRPC's.
grpc::Status status_of(const Error& error);

/// Lists the reply's artifacts without their bytes.
v1::Result result_of(const jobs::Reply& reply);

}  // namespace neutrond::rpc
