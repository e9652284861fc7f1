#pragma once

#include <chrono>
#include <expected>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct ssl_ctx_st;
struct ssl_st;

namespace neutrond::cache {

/// The error is a clause that names the cause.
template <typename T = void>
using RedisResult = std::expected<T, std::string>;

/// The bytes of one connection, in the clear or through TLS, with a time limit. The socket is the caller's.
class Transport {
 public:
  Transport(int socket, std::chrono::milliseconds timeout) : socket_(socket), timeout_(timeout) {}

  /// Fails unless the server has a trusted certificate for `host`.
  RedisResult<> start_tls(ssl_ctx_st& context, const std::string& host);

  /// The time allowed from now on is the timeout, and more for each byte that moves.
  void begin_round_trip() { deadline_ = std::chrono::steady_clock::now() + timeout_; }
  RedisResult<> send(std::string_view bytes);
  /// At least one byte.
  RedisResult<size_t> receive(std::span<char> buffer);

 private:
  RedisResult<> send_raw(std::string_view bytes);
  RedisResult<size_t> receive_raw(std::span<char> buffer);
  RedisResult<> await(short events);
  /// Moves bytes between OpenSSL and the socket until `step`, a call of OpenSSL, gives a positive number.
  template <typename Step>
  RedisResult<size_t> drive(Step step);

  int socket_;
  std::chrono::milliseconds timeout_;
  std::chrono::steady_clock::time_point deadline_;
  std::shared_ptr<ssl_st> tls_;
};

}  // namespace neutrond::cache
