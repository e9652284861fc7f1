#include "server/daemon/handover.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/host/sha256.h"

namespace neutrond::startup {
namespace {

/// Calls `bind` or `connect` on a new socket. Unset if that fails.
Descriptor handover_socket(const Address& address, int (*attach)(int, const sockaddr*, socklen_t)) {
  const std::string place = address.is_socket() ? absolute_path(address.socket_path) : address.text();
  sockaddr_un name{.sun_family = AF_UNIX};
  ("neutrond-handover-1-" + sha256(place).hex()).copy(name.sun_path + 1, sizeof name.sun_path - 1);
  Descriptor opened(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (attach(opened.get(), reinterpret_cast<sockaddr*>(&name), sizeof name) != 0) return Descriptor();
  return opened;
}

}  // namespace

HandoverOffer::HandoverOffer(const Address& address) : socket_(handover_socket(address, bind)) {
  listen(socket_.get(), SOMAXCONN);
}

bool HandoverOffer::was_taken() {
  while (const Descriptor asker{accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
    const std::optional<ucred> peer = peer_of(asker.get());
    if (!peer || (peer->uid != geteuid() && peer->uid != 0)) continue;
    socket_ = Descriptor();  // The successor will need the name for its own offer.
    return true;
  }
  return false;
}

bool ask_for_handover(const Address& address) { return static_cast<bool>(handover_socket(address, connect)); }

}  // namespace neutrond::startup
