#include "server/cache/redis/client.h"

namespace neutrond::cache {
namespace {

constexpr size_t kMostIdleConnections = 16;

}  // namespace

RedisClient::RedisClient(RedisAddress address, const RedisConfig& config, Counters& counters)
    : address_(std::move(address)), config_(config), counters_(counters) {
  probe();  // A wrong address or password should show in the log at the start.
  prober_ = std::jthread([this](const std::stop_token& stop) { probe_while_down(stop); });
}

RedisResult<std::vector<RedisReply>> RedisClient::run_all(const RedisCommands& commands) {
  ASSIGN_OR_RETURN(RedisConnection connection, take_connection());
  auto replies = connection.exchange(commands);
  if (!replies) {
    mark_down(replies.error());
    return replies;
  }
  give_back(std::move(connection));

  // A refusal is no outage: a Redis that is full still serves what it holds.
  for (const RedisReply& reply : *replies) {
    if (reply.error.empty()) continue;
    counters_.record(Event::Kind::error, Tier::redis, "Redis refused a command: " + reply.error);
    return std::unexpected(reply.error);
  }
  return replies;
}

RedisResult<RedisReply> RedisClient::run(std::initializer_list<std::string_view> words) {
  ASSIGN_OR_RETURN(auto replies, run_all(words));
  return std::move(replies[0]);
}

bool RedisClient::is_up() const {
  const std::lock_guard lock(mutex_);
  return outage_.empty();
}

RedisResult<RedisConnection> RedisClient::take_connection() {
  {
    const std::lock_guard lock(mutex_);
    if (!outage_.empty()) return std::unexpected(outage_);
    while (!idle_.empty()) {
      RedisConnection connection = std::move(idle_.back());
      idle_.pop_back();
      if (!connection.is_stale()) return connection;
    }
  }
  auto connection = RedisConnection::open(address_, config_.timeout);
  if (!connection) mark_down(connection.error());
  return connection;
}

void RedisClient::give_back(RedisConnection connection) {
  const std::lock_guard lock(mutex_);
  if (idle_.size() < kMostIdleConnections) idle_.push_back(std::move(connection));
}

void RedisClient::mark_down(const std::string& cause) {
  const std::lock_guard lock(mutex_);
  idle_.clear();
  if (std::exchange(outage_, cause) == cause) return;
  counters_.record(Event::Kind::error, Tier::redis,
                   fmt::format("going on without Redis at {}: {}", redact_redis_url(config_.url), cause));
  went_down_.notify_all();
}

void RedisClient::probe() {
  auto connection = RedisConnection::open(address_, config_.timeout);
  if (!connection) {
    mark_down(connection.error());
    return;
  }
  const std::lock_guard lock(mutex_);
  idle_.push_back(*std::move(connection));
  outage_.clear();
}

void RedisClient::probe_while_down(const std::stop_token& stop) {
  for (;;) {
    std::unique_lock lock(mutex_);
    went_down_.wait(lock, stop, [this] { return !outage_.empty(); });
    went_down_.wait_for(lock, stop, config_.retry_after, [] { return false; });
    lock.unlock();
    if (stop.stop_requested()) return;
    probe();
  }
}

}  // namespace neutrond::cache
