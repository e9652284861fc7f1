#pragma once

#include <chrono>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/bytes.h"
#include "server/cache/redis/address.h"
#include "server/cache/redis/transport.h"

struct redisContext;

namespace neutrond::cache {

struct RedisReply {
  std::optional<Bytes> text;  // Unset for nil, numbers and arrays.
  int64_t number = 0;
  std::vector<RedisReply> items;
  std::string error;  // Set if Redis refused the command.
};

/// Commands to send in one round trip.
class RedisCommands {
 public:
  RedisCommands() = default;
  RedisCommands(std::initializer_list<std::string_view> words) { add(words); }

  void add(std::initializer_list<std::string_view> words);
  /// SET, with a value that goes out piece by piece and is never copied.
  void add_set(std::string_view key, std::span<const Bytes> value, std::chrono::seconds expiry);

  size_t count() const { return count_; }
  const std::vector<Bytes>& pieces() const { return pieces_; }

 private:
  std::vector<Bytes> pieces_;
  size_t count_ = 0;
};

/// One socket, for one thread at a time. After a failure it must be dropped.
class RedisConnection {
 public:
  /// Connects, authenticates and selects the database. An address with TLS needs `tls`.
  static RedisResult<RedisConnection> open(const RedisAddress& address, std::chrono::milliseconds timeout,
                                           ssl_ctx_st* tls = nullptr);

  /// One reply for each command. The time allowed is the timeout, and more for each byte that moves.
  RedisResult<std::vector<RedisReply>> exchange(const RedisCommands& commands);
  /// Whether Redis hung up while the connection was idle.
  bool is_stale() const;

 private:
  using Context = std::unique_ptr<redisContext, void (*)(redisContext*)>;
  RedisConnection(Context context, Transport transport)
      : context_(std::move(context)), transport_(std::move(transport)) {}

  RedisResult<> greet(const RedisAddress& address);
  RedisResult<RedisReply> receive();

  Context context_;
  Transport transport_;
};

}  // namespace neutrond::cache
