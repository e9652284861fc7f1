#include "server/cache/redis/connection.h"

#include <fcntl.h>
#include <hiredis/hiredis.h>
#include <poll.h>

#include <array>

#include "common/base/error.h"

// hiredis connects and parses.

namespace neutrond::cache {
namespace {

std::string bulk_string(std::string_view word) { return fmt::format("${}\r\n{}\r\n", word.size(), word); }

RedisReply reply_from(const std::shared_ptr<void>& owner, const redisReply& raw) {
  RedisReply reply{.number = raw.integer};
  if (raw.type == REDIS_REPLY_ERROR) {
    reply.error = raw.len > 0 ? std::string(raw.str, raw.len) : "ERR";
  } else if (raw.type == REDIS_REPLY_STRING || raw.type == REDIS_REPLY_STATUS) {
    reply.text = Bytes(owner, {reinterpret_cast<const uint8_t*>(raw.str), raw.len});
  }
  for (const redisReply* item : std::span(raw.element, raw.elements)) {
    reply.items.push_back(reply_from(owner, *item));
  }
  return reply;
}

}  // namespace

void RedisCommands::add(std::initializer_list<std::string_view> words) {
  std::string text = fmt::format("*{}\r\n", words.size());
  for (const std::string_view word : words) text += bulk_string(word);
  pieces_.emplace_back(std::move(text));
  ++count_;
}

void RedisCommands::add_set(std::string_view key, std::span<const Bytes> value, std::chrono::seconds expiry) {
  size_t size = 0;
  for (const Bytes& piece : value) size += piece.size();
  pieces_.emplace_back(fmt::format("*5\r\n{}{}${}\r\n", bulk_string("SET"), bulk_string(key), size));
  pieces_.insert(pieces_.end(), value.begin(), value.end());
  pieces_.emplace_back("\r\n" + bulk_string("EX") + bulk_string(std::to_string(expiry.count())));
  ++count_;
}

RedisResult<RedisConnection> RedisConnection::open(const RedisAddress& address,
                                                   std::chrono::milliseconds timeout, ssl_ctx_st* tls) {
  const timeval limit{timeout.count() / 1000, timeout.count() % 1000 * 1000};
  Context context(address.socket_path.empty()
                      ? redisConnectWithTimeout(address.host.c_str(), address.port, limit)
                      : redisConnectUnixWithTimeout(address.socket_path.c_str(), limit),
                  redisFree);
  if (!context) return std::unexpected("out of memory");
  if (context->err != 0) return std::unexpected(context->errstr);
  ::fcntl(context->fd, F_SETFD, FD_CLOEXEC);

  Transport transport(context->fd, timeout);
  if (address.tls) RETURN_IF_ERROR(transport.start_tls(*tls, address.host));
  RedisConnection connection(std::move(context), std::move(transport));
  RETURN_IF_ERROR(connection.greet(address));
  return connection;
}

RedisResult<std::vector<RedisReply>> RedisConnection::exchange(const RedisCommands& commands) {
  transport_.begin_round_trip();
  for (const Bytes& piece : commands.pieces()) RETURN_IF_ERROR(transport_.send(piece.view()));
  std::vector<RedisReply> replies(commands.count());
  for (RedisReply& reply : replies) {
    ASSIGN_OR_RETURN(reply, receive());
  }
  return replies;
}

bool RedisConnection::is_stale() const {
  pollfd socket{.fd = context_->fd, .events = POLLIN};
  return ::poll(&socket, 1, 0) != 0;
}

RedisResult<> RedisConnection::greet(const RedisAddress& address) {
  if (!address.password.empty()) {
    const std::string user = address.user.empty() ? "default" : address.user;
    ASSIGN_OR_RETURN(const auto replies, exchange({"AUTH", user, address.password}));
    // Only the code, since some errors quote the command's arguments.
    if (const std::string& error = replies[0].error; !error.empty()) {
      return std::unexpected(fmt::format("it refused the password ({})", error.substr(0, error.find(' '))));
    }
  }
  RedisCommands commands{"PING"};
  if (address.database != 0) commands.add({"SELECT", std::to_string(address.database)});
  ASSIGN_OR_RETURN(const auto replies, exchange(commands));
  for (const RedisReply& reply : replies) {
    if (!reply.error.empty()) return std::unexpected(reply.error);
  }
  return {};
}

RedisResult<RedisReply> RedisConnection::receive() {
  std::array<char, size_t{64} * 1024> buffer;
  for (;;) {
    void* raw = nullptr;
    if (redisReaderGetReply(context_->reader, &raw) != REDIS_OK)
      return std::unexpected("it does not speak Redis");
    if (raw) return reply_from(std::shared_ptr<void>(raw, freeReplyObject), *static_cast<redisReply*>(raw));

    ASSIGN_OR_RETURN(const size_t count, transport_.receive(buffer));
    if (redisReaderFeed(context_->reader, buffer.data(), count) != REDIS_OK)
      return std::unexpected("out of memory");
  }
}

}  // namespace neutrond::cache
