#pragma once

#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "common/host/address.h"

namespace neutrond::rpc {

/// Accepts connections until it is destroyed. gRPC's own listener ends only with its server, so a draining
/// daemon could not leave the address to a successor, and it hides who is at the other end of a Unix socket.
class Listener {
 public:
  /// Owns `connection`, which does not block. Called on one thread.
  using Accept = std::function<void(int listening, int connection)>;

  /// Fails as `busy` if another process listens there.
  static Result<std::unique_ptr<Listener>> open(const Address& address, Accept accept);
  ~Listener();

 private:
  Listener(std::string socket_path, std::vector<Descriptor> sockets, Accept accept);
  void accept_until(const std::stop_token& stop) const;

  const std::string socket_path_;
  const std::vector<Descriptor> sockets_;
  const Accept accept_;
  std::jthread thread_;
};

}  // namespace neutrond::rpc
