#include "common/host/address.h"

#include <arpa/inet.h>
#include <strings.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <cctype>
#include <optional>

#include "common/base/quantities.h"

namespace neutrond {

constexpr size_t kMaxSocketPath = sizeof(sockaddr_un::sun_path) - 1;

namespace {

/// An IPv4 address comes mapped into IPv6. Unset for a name.
std::optional<in6_addr> numeric_host(std::string_view host) {
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  const std::string_view inner = bracketed ? host.substr(1, host.size() - 2) : "";
  const std::string text =
      bracketed ? std::string(inner.substr(0, inner.find('%'))) : fmt::format("::ffff:{}", host);
  in6_addr number{};
  if ((!bracketed && !host.contains('.')) || inet_pton(AF_INET6, text.c_str(), &number) != 1)
    return std::nullopt;
  return number;
}

bool is_plain(char c) {
  return std::isalnum(static_cast<uint8_t>(c)) != 0 || c == '.' || c == '-' || c == '_';
}

bool is_host(std::string_view host) {
  if (!host.starts_with('[') && !std::ranges::all_of(host, is_plain)) return false;
  const bool is_name =
      !host.starts_with('[') && host.find_first_not_of("0123456789.") != std::string_view::npos;
  return is_name || numeric_host(host);
}

}  // namespace

Result<Address> Address::parse(std::string_view text) {
  const auto malformed = [text] {
    return fail(ErrorCode::invalid_option, "'{}' is not an address; write unix:PATH or HOST:PORT", text);
  };
  if (text.starts_with("unix:")) {
    std::string path = expand_home(text.substr(5));
    while (path.starts_with("//")) path.erase(0, 1);
    if (path.empty()) return malformed();
    if (path.size() > kMaxSocketPath) {
      return fail(ErrorCode::invalid_option, "the socket path {} has {} bytes, and the system allows {}",
                  path, path.size(), kMaxSocketPath);
    }
    return Address{.socket_path = std::move(path)};
  }

  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || colon == 0) return malformed();
  const std::string_view host = text.substr(0, colon);
  const auto port = parse_count(text.substr(colon + 1), 1, 65535);
  if (!port || !is_host(host)) return malformed();
  return Address{.host = std::string(host), .port = static_cast<int>(*port)};
}

bool Address::is_local() const {
  if (is_socket() || strcasecmp(host.c_str(), "localhost") == 0) return true;
  const auto number = numeric_host(host);
  return number && (IN6_IS_ADDR_LOOPBACK(&*number) ||
                    (IN6_IS_ADDR_V4MAPPED(&*number) && number->s6_addr[12] == IN_LOOPBACKNET));
}

bool Address::leads_here() const {
  const auto number = numeric_host(host);
  return is_local() || host == "0.0.0.0" || (number && IN6_IS_ADDR_UNSPECIFIED(&*number));
}

std::string Address::target() const {
  if (!is_socket()) return text();
  return "unix:" + boost::urls::encode(socket_path, boost::urls::unreserved_chars + '/');
}

std::string Address::text() const {
  return is_socket() ? "unix:" + socket_path : fmt::format("{}:{}", host, port);
}

std::optional<ucred> peer_of(int connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return peer;
}

Descriptor connect_to_socket(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, kMaxSocketPath);
  Descriptor connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (connect(connection.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0)
    return Descriptor();
  return connection;
}

}  // namespace neutrond
