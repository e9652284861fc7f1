#include "server/cache/redis/address.h"

#include <sys/un.h>

#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/pchars.hpp>
#include <regex>

#include "common/base/quantities.h"
#include "server/cache/cache.h"

namespace neutrond::cache {
namespace {

namespace urls = boost::urls;

std::unexpected<Error> bad_url(std::string_view cause) {
  return fail(ErrorCode::invalid_option,
              "the Redis URL {}; write redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE] or "
              "unix://[[USER]:PASSWORD@]/PATH[?db=DATABASE]",
              cause);
}

/// People paste passwords and paths unescaped. A % that starts no escape stands for itself, as it does in
/// other Redis clients.
std::string escaped(std::string_view text, const urls::grammar::lut_chars& plain) {
  return std::regex_replace(urls::encode(text, plain), std::regex("%25([[:xdigit:]]{2})"), "%$1");
}

}  // namespace

Result<RedisAddress> parse_redis_url(std::string_view url) {
  // A URL that comes from a secret's file often ends in a newline.
  url = url.substr(0, url.find_last_not_of(" \t\r\n") + 1);
  const bool tls = url.starts_with("rediss://");
  const bool is_socket = url.starts_with("unix://");
  if (!is_socket && !tls && !url.starts_with("redis://"))
    return bad_url("starts with neither redis://, rediss:// nor unix://");
  std::string_view rest = url.substr(url.find("//") + 2);
  // The last @ ends the credentials, because a password may hold any character.
  const size_t at = is_socket && rest.starts_with('/') ? 0 : rest.rfind('@') + 1;
  const std::string credentials = at == 0 ? "" : escaped(rest.substr(0, at - 1), urls::pchars - '@') + '@';
  rest.remove_prefix(at);
  // Unescaped, Boost.URL 1.81 refuses an IPv6 zone, and a name that begins like an IPv4 address.
  const std::string_view host =
      rest.substr(0, rest.starts_with('[') ? rest.find(']') + 1 : rest.find_first_of(":/?"));
  const std::string text = "//" + credentials + urls::encode(host, urls::pchars - ':' - '.') +
                           escaped(rest.substr(host.size()), urls::pchars + '/' + '?');
  const auto parsed = urls::parse_relative_ref(text);
  if (!parsed) return bad_url("has a malformed host or port");

  RedisAddress address{.tls = tls, .user = parsed->user(), .password = parsed->password()};
  if (!parsed->has_password()) std::swap(address.user, address.password);  // As redis-cli reads it.
  std::string database;
  if (is_socket) {
    address.socket_path = parsed->path();
    if (!rest.starts_with('/')) return bad_url("has no absolute path");
    if (address.socket_path.size() >= sizeof(sockaddr_un::sun_path)) return bad_url("has too long a path");
    database = parsed->query();
    if (!database.empty() && !database.starts_with("db=")) return bad_url("has an option other than db");
    database.erase(0, 3);
  } else {
    if (parsed->has_query()) return bad_url("takes no options");
    if (parsed->has_port()) address.port = parsed->port_number();
    if (address.port == 0) return bad_url("has a port that is not from 1 to 65535");
    address.host = host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
    if (address.host.empty()) return bad_url("names no host");
    database = parsed->path().erase(0, 1);
  }
  const auto number = parse_count(database.empty() ? "0" : database, 0, INT_MAX);
  if (!number) return bad_url("has a database that is not a number");
  address.database = static_cast<int>(*number);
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
  return fmt::format("{}://{}{}:{}/{}", address->tls ? "rediss" : "redis", credentials, host, address->port,
                     address->database);
}

}  // namespace neutrond::cache
