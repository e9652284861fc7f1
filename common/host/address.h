#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>
#include <string_view>

#include "common/base/error.h"
#include "common/host/files.h"

namespace neutrond {

/// "unix:PATH" or "HOST:PORT", with an IPv6 host in brackets.
struct Address {
  std::string socket_path;
  std::string host;
  int port = 0;

  static Result<Address> parse(std::string_view text);

  bool is_socket() const { return !socket_path.empty(); }
  /// Whether only this machine can reach it.
  bool is_local() const;
  /// Whether a connection to it stays on this machine. That holds for 0.0.0.0 too.
  bool leads_here() const;
  std::string text() const;
  /// As gRPC takes it, which reads a socket's path as part of a URI.
  std::string target() const;
};

/// Unset if nothing listens at `path`.
Descriptor connect_to_socket(const std::string& path);

/// The process and the user at the other end of a Unix socket.
std::optional<ucred> peer_of(int connection);

}  // namespace neutrond
