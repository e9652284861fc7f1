#include "server/cache/redis/transport.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "common/host/certificates.h"
#include "common/host/files.h"

// hiredis's own reads and writes raise SIGPIPE, copy a value twice, and let a server that drips bytes hold a
// request for ever; and Debian's has no TLS. OpenSSL works on buffers here, for the first and third reason.

namespace neutrond::cache {
namespace {

/// 4 MB/s. A Redis slower than this counts as down.
constexpr std::chrono::nanoseconds kTimePerByte{250};
constexpr size_t kTlsChunkBytes = size_t{64} * 1024;

bool should_try_again() { return errno == EAGAIN || errno == EINTR; }

std::string tls_failure(const SSL* tls) {
  const std::string cause = take_openssl_error();
  const long verdict = SSL_get_verify_result(tls);
  return verdict == X509_V_OK
             ? "TLS failed: " + cause
             : fmt::format("its certificate is refused: {}", X509_verify_cert_error_string(verdict));
}

}  // namespace

template <typename Step>
RedisResult<size_t> Transport::drive(Step step) {
  std::array<char, kTlsChunkBytes> buffer;
  for (;;) {
    ERR_clear_error();
    const int count = step();
    const int state = SSL_get_error(tls_.get(), count);
    if (state == SSL_ERROR_ZERO_RETURN) return std::unexpected("it closed the connection");
    if (state != SSL_ERROR_NONE && state != SSL_ERROR_WANT_READ)
      return std::unexpected(tls_failure(tls_.get()));
    for (int size = 0; (size = BIO_read(SSL_get_wbio(tls_.get()), buffer.data(), buffer.size())) > 0;)
      RETURN_IF_ERROR(send_raw({buffer.data(), static_cast<size_t>(size)}));
    if (count > 0) return count;
    ASSIGN_OR_RETURN(const size_t received, receive_raw(buffer));
    BIO_write(SSL_get_rbio(tls_.get()), buffer.data(), static_cast<int>(received));
  }
}

RedisResult<> Transport::start_tls(SSL_CTX& context, const std::string& host) {
  tls_.reset(SSL_new(&context), SSL_free);
  SSL_set_bio(tls_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls_.get()), host.c_str()) != 1 &&
      (SSL_set1_host(tls_.get(), host.c_str()) != 1 ||
       SSL_set_tlsext_host_name(tls_.get(), host.c_str()) != 1)) {
    return std::unexpected(tls_failure(tls_.get()));
  }
  begin_round_trip();
  const auto done = drive([&] { return SSL_connect(tls_.get()); });
  if (!done) return std::unexpected("in the TLS handshake, " + done.error());
  return {};
}

RedisResult<> Transport::send(std::string_view bytes) {
  if (!tls_) return send_raw(bytes);
  while (!bytes.empty()) {
    const int size = static_cast<int>(std::min(bytes.size(), kTlsChunkBytes));
    ASSIGN_OR_RETURN(const size_t sent, drive([&] { return SSL_write(tls_.get(), bytes.data(), size); }));
    bytes.remove_prefix(sent);
  }
  return {};
}

RedisResult<size_t> Transport::receive(std::span<char> buffer) {
  if (!tls_) return receive_raw(buffer);
  return drive([&] { return SSL_read(tls_.get(), buffer.data(), static_cast<int>(buffer.size())); });
}

RedisResult<> Transport::send_raw(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count >= 0) {
      bytes.remove_prefix(count);
      deadline_ += count * kTimePerByte;
    } else if (should_try_again()) {
      RETURN_IF_ERROR(await(POLLOUT));
    } else {
      return std::unexpected(system_error_text());
    }
  }
  return {};
}

RedisResult<size_t> Transport::receive_raw(std::span<char> buffer) {
  for (;;) {
    RETURN_IF_ERROR(await(POLLIN));
    const ssize_t count = ::recv(socket_, buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count == 0) return std::unexpected("it closed the connection");
    if (count < 0 && should_try_again()) continue;
    if (count < 0) return std::unexpected(system_error_text());
    deadline_ += count * kTimePerByte;
    return count;
  }
}

RedisResult<> Transport::await(short events) {
  using std::chrono::milliseconds;
  for (;;) {
    // Past the deadline it still takes what is ready: the delay may have been this process's own.
    const auto left = std::chrono::ceil<milliseconds>(deadline_ - std::chrono::steady_clock::now());
    pollfd socket{.fd = socket_, .events = events};
    const int ready = ::poll(&socket, 1, static_cast<int>(std::max(left, milliseconds(0)).count()));
    if (ready > 0) return {};
    if (ready == 0) return std::unexpected(fmt::format("it did not answer within {} ms", timeout_.count()));
    if (errno != EINTR) return std::unexpected(system_error_text());
  }
}

}  // namespace neutrond::cache
