#include "server/cache/redis/address.h"

#include <sys/un.h>

#include <charconv>
#include <optional>

#include "server/cache/cache.h"

namespace neutrond::cache {
namespace {

std::unexpected<Error> bad_url(std::string_view cause) {
  return fail(ErrorCode::invalid_option,
              "the Redis URL {}; write redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE] or "
              "unix://[[USER]:PASSWORD@]/PATH[?db=DATABASE]",
              cause);
}

std::optional<int> whole_number(std::string_view text, int base = 10) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  if (error != std::errc() || end != text.data() + text.size() || text.starts_with('-')) return std::nullopt;
  return number;
}

/// A % that starts no escape stands for itself, as it does in other Redis clients.
std::string percent_decoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    const auto escaped =
        text[0] == '%' && text.size() >= 3 ? whole_number(text.substr(1, 2), 16) : std::nullopt;
    decoded += escaped ? static_cast<char>(*escaped) : text[0];
    text.remove_prefix(escaped ? 3 : 1);
  }
  return decoded;
}

/// Cuts `text` at `position`, and returns what followed the character there.
std::string_view cut_at(std::string_view& text, size_t position) {
  if (position == std::string_view::npos) return {};
  const std::string_view tail = text.substr(position + 1);
  text = text.substr(0, position);
  return tail;
}

Result<> read_database(std::string_view text, RedisAddress& address) {
  if (text.empty()) return {};
  const std::optional<int> database = whole_number(text);
  if (!database) return bad_url("has a database that is not a number");
  address.database = *database;
  return {};
}

Result<> read_socket(std::string_view text, RedisAddress& address) {
  const std::string_view query = cut_at(text, text.find('?'));
  address.socket_path = percent_decoded(text);
  if (!text.starts_with('/')) return bad_url("has no absolute path");
  if (address.socket_path.size() >= sizeof(sockaddr_un::sun_path)) return bad_url("has too long a path");
  if (query.empty()) return {};
  if (!query.starts_with("db=")) return bad_url("has an option other than db");
  return read_database(query.substr(3), address);
}

Result<> read_host(std::string_view text, RedisAddress& address) {
  if (text.contains('?')) return bad_url("takes no options");
  RETURN_IF_ERROR(read_database(cut_at(text, text.find('/')), address));

  const bool is_ipv6 = text.starts_with('[');
  if (const size_t colon = text.find(':', is_ipv6 ? text.find(']') : 0); colon != std::string_view::npos) {
    address.port = whole_number(cut_at(text, colon)).value_or(0);
    if (address.port < 1 || address.port > 65535) return bad_url("has a port that is not from 1 to 65535");
  }
  if (is_ipv6 && !text.ends_with(']')) return bad_url("has a [ without its ]");
  address.host = is_ipv6 ? text.substr(1, text.size() - 2) : text;
  if (address.host.empty()) return bad_url("names no host");
  return {};
}

}  // namespace

Result<RedisAddress> parse_redis_url(std::string_view url) {
  // A URL that comes from a secret's file often ends in a newline.
  url = url.substr(0, url.find_last_not_of(" \t\r\n") + 1);
  if (url.starts_with("rediss://")) return bad_url("asks for TLS, which needs a local proxy such as stunnel");
  const bool is_socket = url.starts_with("unix://");
  if (!is_socket && !url.starts_with("redis://")) return bad_url("starts with neither redis:// nor unix://");
  std::string_view rest = url.substr(url.find("//") + 2);

  RedisAddress address;
  // The last @, because people paste passwords that hold @ and / without escaping them.
  if (rest.contains('@') && !(is_socket && rest.starts_with('/'))) {
    std::string_view credentials = rest;
    rest = cut_at(credentials, credentials.rfind('@'));
    if (credentials.contains(':')) {
      address.password = percent_decoded(cut_at(credentials, credentials.find(':')));
      address.user = percent_decoded(credentials);
    } else {
      address.password = percent_decoded(credentials);  // As redis-cli reads it.
    }
  }
  RETURN_IF_ERROR(is_socket ? read_socket(rest, address) : read_host(rest, address));
  return address;
}

std::string redact_redis_url(std::string_view url) {
  if (url.empty()) return {};
  const Result<RedisAddress> address = parse_redis_url(url);
  if (!address) return "(a malformed URL)";
  const std::string credentials = address->password.empty() ? "" : address->user + ":***@";
  if (!address->socket_path.empty()) {
    return fmt::format("unix://{}{}?db={}", credentials, address->socket_path, address->database);
  }
  const std::string host = address->host.contains(':') ? "[" + address->host + "]" : address->host;
  return fmt::format("redis://{}{}:{}/{}", credentials, host, address->port, address->database);
}

}  // namespace neutrond::cache
