#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/security/credentials.h>

#include <atomic>
#include <mutex>

#include "client/cpp/client.h"
#include "client/cpp/direct_channel.h"
#include "common/address.h"
#include "neutrond/v1/service.grpc.pb.h"

namespace neutrond::client {

/// The channel to one server, and the policy for trying again. Thread-safe.
class Connection {
 public:
  using Stub = v1::CompilerService::Stub;
  using Attempt = std::function<grpc::Status(Stub&, grpc::ClientContext&)>;

  static Result<std::shared_ptr<Connection>> open(Settings settings);

  /// Repeats `attempt` until it succeeds, fails for good, or the settings say to stop.
  Outcome<void> call(const Attempt& attempt, const CallOptions& options = {});

 private:
  struct Link {
    bool has_connected() const {
      return direct || channel->GetState(false) != GRPC_CHANNEL_TRANSIENT_FAILURE;
    }

    std::string server;
    std::optional<DirectChannel> direct;
    std::shared_ptr<grpc::Channel> channel;
    std::unique_ptr<Stub> stub;
  };

  /// Connects, and starts the per-user daemon, if need be.
  Result<std::shared_ptr<Link>> link();
  /// Makes the next attempt connect anew, and so perhaps reach another replica.
  void forget(const std::shared_ptr<Link>& link);

  Settings settings_;
  std::optional<Address> address_;                 // Unset for the per-user daemon.
  std::shared_ptr<grpc::ChannelCredentials> tls_;  // Null for plain text.
  std::atomic<bool> ever_connected_ = false;
  std::mutex mutex_;
  std::shared_ptr<Link> link_;
};

}  // namespace neutrond::client
