#pragma once

#include <sys/types.h>

#include <initializer_list>
#include <string>
#include <string_view>

#include "server/cache/redis/connection.h"

namespace neutrond::cache {

/// A real redis-server on a socket in `folder`, with the password "secret". Throws if it does not start.
class RedisServer {
 public:
  explicit RedisServer(const std::string& folder) : folder_(folder), socket_(folder + "/redis") { start(); }
  RedisServer(const RedisServer&) = delete;
  RedisServer& operator=(const RedisServer&) = delete;
  ~RedisServer() { kill(); }

  void start();
  void kill();
  /// It keeps its connections, and answers nothing until `resume`.
  void pause() const;
  void resume() const;

  std::string url(std::string_view credentials = ":secret@") const;
  RedisReply run(std::initializer_list<std::string_view> words) const;
  /// Runs a file of commands through redis-cli.
  bool load(std::string_view path) const;

 private:
  RedisResult<RedisConnection> connect() const;

  const std::string folder_;
  const std::string socket_;
  pid_t process_ = 0;
};

}  // namespace neutrond::cache
