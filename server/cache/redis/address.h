#pragma once

#include <string>
#include <string_view>

#include "common/base/error.h"

namespace neutrond::cache {

struct RedisAddress {
  std::string socket_path;  // If set, there is no host.
  std::string host;
  int port = 6379;
  bool tls = false;
  std::string user;
  std::string password;
  int database = 0;
};

/// The error never quotes the URL, which may hold a password.
Result<RedisAddress> parse_redis_url(std::string_view url);

}  // namespace neutrond::cache
