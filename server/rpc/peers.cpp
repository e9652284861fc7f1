#include "server/rpc/peers.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <climits>
#include <fstream>
#include <sstream>

#include "common/base/quantities.h"

namespace neutrond::rpc {
namespace {

std::optional<uid_t> user_of_socket(std::string_view number) {
  const auto descriptor = parse_count(number, 0, INT_MAX);
  const auto peer = descriptor ? peer_of(static_cast<int>(*descriptor)) : std::nullopt;
  return peer ? std::optional(peer->uid) : std::nullopt;
}

/// As /proc/net/tcp6 writes an address, with IPv4 mapped into IPv6. Empty for a name.
std::string table_form(const std::string& host) {
  std::array<uint32_t, 4> words{};
  if (inet_pton(AF_INET6, (host.contains(':') ? host : "::ffff:" + host).c_str(), words.data()) != 1)
    return "";
  return fmt::format("{:08X}{:08X}{:08X}{:08X}", words[0], words[1], words[2], words[3]);
}

/// The owner of the client's socket. One address and port can have several connections, to different
/// places, so there is an answer only if all that lead to our port have one owner.
std::optional<uid_t> user_of_connection(const std::string& host, int port, int our_port) {
  const std::string from = fmt::format("{}:{:04X}", table_form(host), port);
  const std::string to = fmt::format(":{:04X}", our_port);
  const std::string mapped = table_form("0.0.0.0").substr(0, 24);
  std::optional<uid_t> owner;
  for (const auto& [path, prefix] : {std::pair{"/proc/self/net/tcp", mapped}, {"/proc/self/net/tcp6", ""}}) {
    std::ifstream table(path);
    for (std::string line; std::getline(table, line);) {
      if (!line.contains(to)) continue;
      std::istringstream fields(line);
      std::string local;
      std::string remote;
      std::string other;
      int state = 0;
      uid_t user = 0;
      fields >> other >> local >> remote >> std::hex >> state >> other >> other >> other >> std::dec >> user;
      if (!fields || prefix + local != from || !remote.ends_with(to)) continue;
      // A socket that its process has closed is listed as root's, and may be the caller's.
      if (state != TCP_ESTABLISHED || owner.value_or(user) != user) return std::nullopt;
      owner = user;
    }
  }
  return owner;
}

}  // namespace

void LocalUsers::accepted(int connection) {
  sockaddr_in6 peer{};  // The port has the same place for IPv4.
  socklen_t size = sizeof peer;
  if (getpeername(connection, reinterpret_cast<sockaddr*>(&peer), &size) != 0) return;
  const std::lock_guard lock(mutex_);
  known_.erase(ntohs(peer.sin6_port));
}

std::optional<uid_t> LocalUsers::find(std::string_view peer, const Address& listening) {
  if (peer.starts_with("fd:")) return user_of_socket(peer.substr(3));
  if (listening.is_socket() || !listening.is_local()) return std::nullopt;
  // "ipv4:127.0.0.1:5000" or "ipv6:%5B::1%5D:5000"
  const size_t colon = peer.rfind(':');
  const auto port = parse_count(peer.substr(colon + 1), 1, 65535);
  if (!port || !peer.starts_with("ipv")) return std::nullopt;
  std::string_view host = peer.substr(5, colon - 5);
  if (host.starts_with("%5B")) host = host.substr(3, host.size() - 6);

  std::unique_lock lock(mutex_);
  const auto known = known_.find(static_cast<int>(*port));
  if (known != known_.end() && known->second.host == host) return known->second.user;
  lock.unlock();
  const auto user = user_of_connection(std::string(host), static_cast<int>(*port), listening.port);
  lock.lock();
  if (user) known_[static_cast<int>(*port)] = {std::string(host), *user};
  return user;
}

}  // namespace neutrond::rpc
