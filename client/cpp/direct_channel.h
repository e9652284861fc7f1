#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/support/channel_arguments.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "common/host/files.h"

namespace neutrond::client {

/// A channel on one connection to a Unix socket. It starts sooner than gRPC's usual kind, which sets up a
/// resolver and a balancer, but it never connects again.
class DirectChannel {
 public:
  /// Unset unless something listens there. The usual channel can then say what is wrong.
  static std::optional<DirectChannel> open(const std::string& path, grpc::ChannelArguments arguments);

  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }
  bool is_closed() const;
  /// Fails its calls, even one that waits for room in the socket.
  void sever() const;

 private:
  Descriptor socket_;  // gRPC owns a duplicate.
  std::shared_ptr<grpc::Channel> channel_;
};

/// Severs a channel whose upload stands still. gRPC's pings, cancellations and deadlines all wait behind a
/// write that is blocked. TCP gives up by itself, and a Unix socket never does.
class StallGuard {
 public:
  explicit StallGuard(const DirectChannel& channel);

  void note_progress() { last_progress_ = std::chrono::steady_clock::now(); }

 private:
  std::atomic<std::chrono::steady_clock::time_point> last_progress_ = std::chrono::steady_clock::now();
  std::jthread watcher_;
};

}  // namespace neutrond::client
