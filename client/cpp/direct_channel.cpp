#include "client/cpp/direct_channel.h"

#include <fcntl.h>
#include <grpcpp/create_channel_posix.h>
#include <poll.h>
#include <sys/socket.h>

#include <condition_variable>
#include <mutex>

#include "common/host/address.h"

namespace neutrond::client {

std::optional<DirectChannel> DirectChannel::open(const std::string& path, grpc::ChannelArguments arguments) {
  DirectChannel direct;
  direct.socket_ = connect_to_socket(path, /*may_wait=*/false);
  if (!direct.socket_) return std::nullopt;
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

void DirectChannel::sever() const { shutdown(socket_.get(), SHUT_RDWR); }

StallGuard::StallGuard(const DirectChannel& channel)
    : watcher_([this, &channel](const std::stop_token& stop) {
        const auto deadline = [this] { return last_progress_.load() + std::chrono::seconds(20); };
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any stopped;
        while (!stopped.wait_until(lock, stop, deadline(), [&] { return stop.stop_requested(); })) {
          if (std::chrono::steady_clock::now() >= deadline()) return channel.sever();
        }
      }) {}

}  // namespace neutrond::client
