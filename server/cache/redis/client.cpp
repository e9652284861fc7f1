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
  ASSIGN_OR_RETURN(std::vector<RedisReply> replies, exchange(commands));
  // A refusal is no outage: a Redis that is full still serves what it holds.
  for (const RedisReply& reply : replies) {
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

RedisResult<RedisReply> RedisClient::attempt(std::initializer_list<std::string_view> words) {
  ASSIGN_OR_RETURN(auto replies, exchange(words));
  if (!replies[0].error.empty()) return std::unexpected(replies[0].error);
  return std::move(replies[0]);
}

RedisResult<> RedisClient::scan(const std::string& prefix,
                                const std::function<RedisResult<>(const std::vector<std::string>&)>& take) {
  std::string cursor = "0";
  do {
    ASSIGN_OR_RETURN(const RedisReply page, run({"SCAN", cursor, "MATCH", prefix + "*", "COUNT", "500"}));
    if (page.items.size() != 2 || !page.items[0].text)
      return std::unexpected("its answer to SCAN is malformed");
    cursor = page.items[0].text->view();

    std::vector<std::string> names;
    for (const RedisReply& name : page.items[1].items) {
      if (name.text && name.text->view().starts_with(prefix)) names.emplace_back(name.text->view());
    }
    RETURN_IF_ERROR(take(names));
  } while (cursor != "0");
  return {};
}

void RedisClient::note_writability(const RedisResult<>& write) {
  const std::lock_guard lock(mutex_);
  if (!outage_.empty()) return;
  const std::string refusal = write ? "" : write.error();
  if (std::exchange(refusal_, refusal) != refusal && !write) {
    counters_.record(Event::Kind::error, Tier::redis,
                     fmt::format("only reading Redis at {}: {}", redact_redis_url(config_.url), refusal));
  }
  // After a failover, only a new connection reaches the new primary.
  const auto now = std::chrono::steady_clock::now();
  if (write || now - reconnected_ < config_.retry_after) return;
  reconnected_ = now;
  idle_.clear();
}

std::string RedisClient::fault() const {
  const std::lock_guard lock(mutex_);
  if (!outage_.empty()) return outage_;
  return refusal_.empty() ? "" : "it refuses writes: " + refusal_;
}

RedisResult<std::vector<RedisReply>> RedisClient::exchange(const RedisCommands& commands) {
  ASSIGN_OR_RETURN(RedisConnection connection, take_connection());
  auto replies = connection.exchange(commands);
  replies ? give_back(std::move(connection)) : mark_down(replies.error());
  return replies;
}

RedisResult<RedisConnection> RedisClient::connect() const {
  const auto tls = address_.tls ? *config_.tls->get() : nullptr;
  return RedisConnection::open(address_, config_.timeout, tls.get());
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
  auto connection = connect();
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
  auto connection = connect();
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
