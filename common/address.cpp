#include "common/address.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/quantities.h"

namespace neutrond {

constexpr size_t kMaxSocketPath = sizeof(sockaddr_un::sun_path) - 1;

Result<Address> Address::parse(std::string_view text) {
  const auto malformed = [text] {
    return fail(ErrorCode::invalid_option, "'{}' is not an address; write unix:PATH or HOST:PORT", text);
  };
  if (text.starts_with("unix:")) {
    const std::string_view path = text.substr(text.starts_with("unix:///") ? 7 : 5);
    if (path.empty()) return malformed();
    if (path.size() > kMaxSocketPath) {
      return fail(ErrorCode::invalid_option, "the socket path {} has {} bytes, and the system allows {}",
                  path, path.size(), kMaxSocketPath);
    }
    return Address{.socket_path = std::string(path)};
  }

  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || colon == 0) return malformed();
  const std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  const auto port = parse_count(text.substr(colon + 1), 1, 65535);
  if (!port || host.find_first_of(bracketed ? "/ ," : "/ ,:") != std::string_view::npos) return malformed();
  return Address{.host = std::string(host), .port = static_cast<int>(*port)};
}

bool Address::is_local() const {
  if (is_socket() || host == "localhost" || host == "[::1]") return true;
  in_addr number{};
  return inet_pton(AF_INET, host.c_str(), &number) == 1 && ntohl(number.s_addr) >> 24 == IN_LOOPBACKNET;
}

std::string Address::text() const {
  return is_socket() ? "unix:" + socket_path : fmt::format("{}:{}", host, port);
}

Descriptor connect_to_socket(const std::string& path, bool may_wait) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, kMaxSocketPath);
  Descriptor connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (may_wait ? 0 : SOCK_NONBLOCK), 0));
  if (connect(connection.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0)
    return Descriptor();
  return connection;
}

}  // namespace neutrond
