#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/support/channel_arguments.h>

#include <memory>
#include <optional>
#include <string>

#include "common/files.h"

namespace neutrond::client {

/// A channel on one connection to a Unix socket. It starts sooner than gRPC's usual kind, which sets up a
/// resolver and a balancer, but it never connects again.
class DirectChannel {
 public:
  /// Unset unless a plain-text HTTP/2 server answers at once. The usual channel can then say what is wrong.
  static std::optional<DirectChannel> open(const std::string& path, grpc::ChannelArguments arguments);

  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }
  bool is_closed() const;

 private:
  Descriptor socket_;  // gRPC owns a duplicate.
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace neutrond::client
