#include "tests/server/cache/redis_server.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <stdexcept>
#include <utility>

#include "server/cache/clock.h"

namespace neutrond::cache {

void RedisServer::start() {
  process_ = ::fork();
  if (process_ < 0) throw std::runtime_error("cannot fork");
  if (process_ == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::execlp("redis-server", "redis-server", "--port", "0", "--unixsocket", socket_.c_str(), "--dir",
             folder_.c_str(), "--logfile", "redis.log", "--save", "", "--requirepass", "secret", nullptr);
    ::_exit(127);
  }
  while (!connect()) {
    if (::waitpid(process_, nullptr, WNOHANG) != 0) {
      process_ = 0;
      throw std::runtime_error("redis-server did not start; scripts/setup installs it");
    }
    Clock().sleep(std::chrono::milliseconds(5), {});
  }
}

void RedisServer::kill() {
  if (process_ <= 0) return;
  ::kill(process_, SIGKILL);
  ::waitpid(std::exchange(process_, 0), nullptr, 0);
}

void RedisServer::pause() const {
  ::kill(process_, SIGSTOP);
  ::waitpid(process_, nullptr, WUNTRACED);
}

void RedisServer::resume() const { ::kill(process_, SIGCONT); }

std::string RedisServer::url(std::string_view credentials) const {
  return fmt::format("unix://{}{}", credentials, socket_);
}

RedisReply RedisServer::run(std::initializer_list<std::string_view> words) const {
  return connect().value().exchange(words).value().at(0);
}

bool RedisServer::load(std::string_view path) const {
  const std::string command =
      fmt::format("REDISCLI_AUTH=secret redis-cli -s {} --pipe <{} >/dev/null", socket_, path);
  return std::system(command.c_str()) == 0;
}

RedisResult<RedisConnection> RedisServer::connect() const {
  return RedisConnection::open({.socket_path = socket_, .password = "secret"}, std::chrono::minutes(1));
}

}  // namespace neutrond::cache
