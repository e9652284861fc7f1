#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/security/credentials.h>

#include <atomic>
#include <mutex>

#include "client/cpp/client.h"
#include "client/cpp/direct_channel.h"
#include "common/host/address.h"
#include "neutrond/v1/service.grpc.pb.h"

namespace neutrond::client {

/// The channel to one server, and the policy for trying again. Thread-safe.
class Connection {
 public:
  using Stub = v1::CompilerService::Stub;
  /// What one attempt goes over.
  struct Line {
    Stub& stub;
    grpc::ClientContext& context;
    const std::optional<DirectChannel>& direct;
    bool heard = false;  // A message has come.
  };
  using Attempt = std::function<grpc::Status(Line&)>;

  static Result<std::shared_ptr<Connection>> open(Settings settings);

  /// Repeats `attempt` until it succeeds, fails for good, or the settings say to stop.
  Outcome<void> call(const Attempt& attempt, const CallOptions& options = {});

 private:
  struct Link {
    std::string server;
    std::optional<DirectChannel> direct;
    std::unique_ptr<Stub> stub;
    std::atomic<bool> has_served = false;
    std::chrono::steady_clock::time_point opened = std::chrono::steady_clock::now();
  };

  /// Connects, and starts the per-user daemon, if need be.
  Result<std::shared_ptr<Link>> link();
  /// Makes the next attempt connect anew, and so perhaps reach another replica.
  void forget(const std::shared_ptr<Link>& link);
  /// Asks for the status after an attempt that nobody answered, and returns a refusal.
  std::optional<Failure> probe(Stub& stub);
  std::string explain(const grpc::Status& status, const Failure& failure, const Link& link) const;

  Settings settings_;
  std::optional<Address> address_;                 // Unset for the per-user daemon.
  std::shared_ptr<grpc::ChannelCredentials> tls_;  // Null for plain text.
  std::atomic<bool> has_answered_ = false;
  std::mutex mutex_;
  std::shared_ptr<Link> link_;
};

}  // namespace neutrond::client
