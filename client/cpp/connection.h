#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/security/credentials.h>

#include <atomic>
#include <mutex>

#include "client/cpp/client.h"
#include "common/host/address.h"
#include "common/host/certificates.h"
#include "neutrond/v1/service.grpc.pb.h"

namespace neutrond::client {

/// The channel to one server, and the policy for trying again. Thread-safe.
class Connection {
 public:
  using Stub = v1::CompilerService::Stub;
  /// One attempt at a call.
  struct Rpc {
    Stub& stub;
    grpc::ClientContext& context;
    bool heard = false;  // A message has come.
  };
  using Invoke = std::function<grpc::Status(Rpc&)>;

  static Result<std::shared_ptr<Connection>> open(Settings settings);

  /// Repeats `invoke` until it succeeds, fails for good, or the settings say to stop.
  Outcome<void> call(const Invoke& invoke, const CallOptions& options = {});

 private:
  struct Channel {
    Address address;
    std::unique_ptr<Stub> stub;
    std::atomic<bool> has_served = false;
    std::chrono::steady_clock::time_point opened = std::chrono::steady_clock::now();
  };

  /// Connects, and starts the per-user daemon, if need be.
  Result<std::shared_ptr<Channel>> channel();
  /// Makes the next attempt connect anew, and so perhaps reach another replica.
  void forget(const std::shared_ptr<Channel>& channel);
  /// Asks for the status after an attempt that nobody answered.
  grpc::Status probe(Stub& stub);
  std::string explain(const grpc::Status& status, const Failure& failure, const Channel& channel,
                      bool heard) const;

  Settings settings_;
  std::optional<Address> address_;                 // Unset for the per-user daemon.
  std::shared_ptr<grpc::ChannelCredentials> tls_;  // Null for plain text.
  TlsFiles tls_files_;
  bool token_withheld_ = false;
  std::atomic<bool> has_answered_ = false;
  std::mutex mutex_;
  std::shared_ptr<Channel> channel_;
};

}  // namespace neutrond::client
