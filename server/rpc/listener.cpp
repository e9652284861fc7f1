#include "server/rpc/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <climits>
#include <set>

#include "common/host/process.h"

namespace neutrond::rpc {
namespace {

constexpr int kSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

std::unexpected<Error> cannot_listen(const Address& address, std::string_view cause,
                                     ErrorCode code = ErrorCode::internal) {
  return fail(code, "cannot listen at {}: {}", address.text(), cause);
}

/// Unset if it fails, with the cause in `errno`.
Descriptor listen_at(const sockaddr* address, socklen_t size) {
  Descriptor listening(socket(address->sa_family, SOCK_STREAM | kSocketFlags, 0));
  if (!listening) return listening;
  const auto set = [&](int level, int option, int value) {
    setsockopt(listening.get(), level, option, &value, sizeof value);
  };
  if (address->sa_family == AF_INET6) set(IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (address->sa_family != AF_UNIX) {
    set(SOL_SOCKET, SO_REUSEADDR, 1);
    // Connections inherit these. The second ends one whose peer has gone while a write blocks the pings.
    set(IPPROTO_TCP, TCP_NODELAY, 1);
    set(IPPROTO_TCP, TCP_USER_TIMEOUT, 20'000);
  }
  if (bind(listening.get(), address, size) != 0 || listen(listening.get(), INT_MAX) != 0) return Descriptor();
  return listening;
}

Result<std::vector<Descriptor>> listen_at_path(const Address& address) {
  const std::string& path = address.socket_path;
  if (connect_to_socket(path)) return cannot_listen(address, "another process does", ErrorCode::busy);
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode)) unlink(path.c_str());

  sockaddr_un name{.sun_family = AF_UNIX};
  path.copy(name.sun_path, sizeof name.sun_path - 1);
  std::vector<Descriptor> sockets;
  if (sockets.emplace_back(listen_at(reinterpret_cast<sockaddr*>(&name), sizeof name))) return sockets;
  return cannot_listen(address, "its folder is missing or not writable, or a file is in the way");
}

/// At each of the host's addresses that this machine has.
Result<std::vector<Descriptor>> listen_at_port(const Address& address, const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(address.port).c_str(), &hints, &first))
    return cannot_listen(address, gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);

  std::vector<Descriptor> sockets;
  std::set<std::string_view> seen;
  for (const addrinfo* item = first; item != nullptr; item = item->ai_next) {
    if (!seen.emplace(reinterpret_cast<const char*>(item->ai_addr), item->ai_addrlen).second) continue;
    if (Descriptor listening = listen_at(item->ai_addr, item->ai_addrlen)) {
      sockets.push_back(std::move(listening));
    } else if (errno == EADDRINUSE) {
      return cannot_listen(address, "the port is taken", ErrorCode::busy);
    } else if (errno != EADDRNOTAVAIL && errno != EAFNOSUPPORT) {
      return cannot_listen(address, system_error_text());
    }
  }
  if (sockets.empty()) return cannot_listen(address, "the host is not this machine");
  return sockets;
}

Result<std::vector<Descriptor>> open_sockets(const Address& address) {
  if (address.is_socket()) return listen_at_path(address);
  const std::string& host = address.host;
  if (address.leads_here() && !address.is_local()) {
    // Either wildcard means both families, where the machine has both.
    auto both = listen_at_port(address, "::");
    return both || both.error().code == ErrorCode::busy ? std::move(both)
                                                        : listen_at_port(address, "0.0.0.0");
  }
  return listen_at_port(address, host.starts_with('[') ? host.substr(1, host.size() - 2) : host);
}

}  // namespace

Result<std::unique_ptr<Listener>> Listener::open(const Address& address, Accept accept) {
  ASSIGN_OR_RETURN(std::vector<Descriptor> sockets, open_sockets(address));
  return std::unique_ptr<Listener>(new Listener(address.socket_path, std::move(sockets), std::move(accept)));
}

Listener::Listener(std::string socket_path, std::vector<Descriptor> sockets, Accept accept)
    : socket_path_(std::move(socket_path)),
      sockets_(std::move(sockets)),
      accept_(std::move(accept)),
      thread_([this](const std::stop_token& stop) { accept_until(stop); }) {}

Listener::~Listener() {
  // First, because a successor makes its own socket as soon as this one refuses connections.
  if (!socket_path_.empty()) unlink(socket_path_.c_str());
  thread_.request_stop();
  for (const Descriptor& listening : sockets_) shutdown(listening.get(), SHUT_RDWR);  // Ends the poll.
}

void Listener::accept_until(const std::stop_token& stop) const {
  std::vector<pollfd> watched;
  watched.reserve(sockets_.size());
  for (const Descriptor& listening : sockets_) watched.push_back({.fd = listening.get(), .events = POLLIN});
  while (!stop.stop_requested()) {
    if (poll(watched.data(), watched.size(), -1) <= 0) continue;
    for (const pollfd& listening : watched) {
      if (listening.revents == 0) continue;
      if (const int connection = accept4(listening.fd, nullptr, nullptr, kSocketFlags); connection >= 0) {
        accept_(listening.fd, connection);
      } else if (errno != EAGAIN && errno != ECONNABORTED) {
        sleep_unless_stopped(std::chrono::milliseconds(50), stop);  // Out of descriptors, until a call ends.
      }
    }
  }
}

}  // namespace neutrond::rpc
