#pragma once

#include <sys/types.h>

#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "common/host/address.h"

namespace neutrond::rpc {

/// Asks the kernel who is at the other end of a Unix socket without TLS, or of TCP on loopback. Thread-safe.
class LocalUsers {
 public:
  /// Call it for each new connection, which may have the port of one that has ended.
  void accepted(int connection);
  /// `peer` is gRPC's name for that of an open call.
  std::optional<uid_t> find(std::string_view peer, const Address& listening);

 private:
  struct Known {
    std::string host;
    uid_t user = 0;
  };

  std::mutex mutex_;
  /// By the client's port. Finding one costs a pass over all the machine's connections.
  std::unordered_map<int, Known> known_;
};

}  // namespace neutrond::rpc
