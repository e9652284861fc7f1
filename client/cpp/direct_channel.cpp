#include "client/cpp/direct_channel.h"

#include <fcntl.h>
#include <grpcpp/create_channel_posix.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "common/address.h"

namespace neutrond::client {
namespace {

/// A gRPC server sends its SETTINGS frame unasked. One with TLS waits for us, and so may a proxy.
bool greets_in_http2(int socket) {
  constexpr int kPatienceMilliseconds = 20;
  constexpr uint8_t kSettingsFrame = 4;
  pollfd event{.fd = socket, .events = POLLIN};
  std::array<uint8_t, 4> length_and_type{};
  return poll(&event, 1, kPatienceMilliseconds) == 1 &&
         recv(socket, length_and_type.data(), length_and_type.size(), MSG_PEEK) == length_and_type.size() &&
         length_and_type.back() == kSettingsFrame;
}

}  // namespace

std::optional<DirectChannel> DirectChannel::open(const std::string& path, grpc::ChannelArguments arguments) {
  DirectChannel direct;
  direct.socket_ = connect_to_socket(path, /*may_wait=*/false);
  if (!direct.socket_ || !greets_in_http2(direct.socket_.get())) return std::nullopt;
  const int duplicate = fcntl(direct.socket_.get(), F_DUPFD_CLOEXEC, 0);
  if (duplicate < 0) return std::nullopt;

  // With room for several chunks, the two processes take turns less often. The kernel may grant less.
  constexpr int kSendBufferBytes = 1 << 20;
  setsockopt(duplicate, SOL_SOCKET, SO_SNDBUF, &kSendBufferBytes, sizeof kSendBufferBytes);
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  direct.channel_ = grpc::CreateCustomInsecureChannelFromFd("unix:" + path, duplicate, arguments);
  return direct;
}

bool DirectChannel::is_closed() const {
  pollfd event{.fd = socket_.get(), .events = POLLRDHUP};
  return poll(&event, 1, 0) == 1;
}

}  // namespace neutrond::client
