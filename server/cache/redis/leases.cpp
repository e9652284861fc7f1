#include "server/cache/redis/leases.h"

#include "common/host/process.h"
#include "server/cache/random_token.h"
#include "server/cache/redis/layout.h"

namespace neutrond::cache {
namespace {

// Both compare tokens, because a lease that lapsed may be another replica's by now. Renewing also takes
// back a lease that nobody holds, as after a restart of Redis.
constexpr std::string_view kRenewScript =
    "local holder = redis.call('GET', KEYS[1]) "
    "if not holder or holder == ARGV[1] then redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) end";
constexpr std::string_view kReleaseScript =
    "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end";

}  // namespace

Leases::Leases(RedisClient& client, std::chrono::milliseconds duration)
    : client_(client),
      duration_(duration),
      renewer_([this](const std::stop_token& stop) { renew_until(stop); }) {}

RedisResult<Leases::Lease> Leases::try_acquire(const Digest& key) {
  if (!client_.takes_writes()) return std::unexpected(client_.fault());
  // Unsigned in either layout: a false lease can only delay.
  const std::string name = RedisLayout().name_of("leases:" + key.hex());
  const std::string token = random_token();
  ASSIGN_OR_RETURN(const RedisReply reply,
                   client_.run({"SET", name, token, "NX", "PX", std::to_string(duration_.count())}));
  if (!reply.text) return nullptr;

  const std::lock_guard lock(mutex_);
  names_by_token_[token] = name;
  return Lease(this, [name, token](Leases* leases) { leases->release(name, token); });
}

void Leases::release(const std::string& name, const std::string& token) {
  {
    const std::lock_guard lock(mutex_);
    names_by_token_.erase(token);
  }
  std::ignore = client_.run({"EVAL", kReleaseScript, "1", name, token});
}

void Leases::renew_until(const std::stop_token& stop) {
  const std::string milliseconds = std::to_string(duration_.count());
  while (sleep_unless_stopped(duration_ / 4, stop)) {
    // Held across the round trip, or a renewal could bring back a lease that was just released.
    const std::lock_guard lock(mutex_);
    RedisCommands renewals;
    for (const auto& [token, name] : names_by_token_) {
      renewals.add({"EVAL", kRenewScript, "1", name, token, milliseconds});
    }
    if (renewals.count() > 0 && client_.takes_writes()) std::ignore = client_.run_all(renewals);
  }
}

}  // namespace neutrond::cache
