#include "server/cache/redis/fleet.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "common/host/process.h"
#include "server/cache/random_token.h"

namespace neutrond::cache {
namespace {

constexpr std::string_view kPurgesFile = "purges";
constexpr uint64_t kMostPurgeLogBytes = 64 << 20;
constexpr size_t kMostReceipts = 32;
/// For one replica to go through its disk.
constexpr std::chrono::seconds kLongestPurge{60};
constexpr std::chrono::milliseconds kReceiptPoll{20};

constexpr std::string_view kReplaceScript =
    "if redis.call('GETRANGE', KEYS[1], 0, ARGV[1]) ~= ARGV[2] then return 0 end "
    "redis.call('SET', KEYS[1], ARGV[3]) return 1";

std::string receipt(std::string_view id, bool succeeded) {
  return fmt::format("{}:{}", id, succeeded ? "done" : "failed");
}

}  // namespace

Fleet::Fleet(RedisClient& client, const RedisConfig& config, Tiers& entries, Directory* directory,
             Counters& counters)
    : client_(client),
      config_(config),
      layout_(config.signing_keys),
      log_name_(layout_.name_of("purges")),
      own_name_(layout_.name_of("replicas:" + random_token())),
      entries_(entries),
      directory_(directory),
      counters_(counters) {
  if (directory_ != nullptr) {
    const auto text = directory_->disk().read(directory_->path_of(kPurgesFile), kMostPurgeLogBytes);
    applied_ = parse_purge_log(text.value_or(Bytes()).view()).value_or(PurgeLog());
  }
  // The keys may have changed with the restart, so the first round signs the log anew.
  if (config_.signing_keys != nullptr) signed_with_ = std::make_shared<const SigningKeys>();
  client_.note_writability(synchronize());
  thread_ = std::jthread([this](const std::stop_token& stop) { keep_in_touch(stop); });
}

Fleet::~Fleet() {
  thread_ = {};
  std::ignore = client_.attempt({"DEL", own_name_});
}

Purged Fleet::purge(const std::vector<Selection>& selections) {
  Purged purged = entries_.purge(selections, Tiers::Reach::redis_too);
  RedisResult<> outcome = spread(selections, purged);
  if (outcome && purged.replicas > 0 && purged.failures.empty()) {
    // Until it heard, a replica could build a result anew from its copy of a partition, and share it.
    purged.failures = entries_.purge(selections, Tiers::Reach::redis_too).failures;
    outcome = spread(selections, purged);
  }
  if (!outcome) purged.failures.push_back("cannot tell the other replicas: " + outcome.error());
  return purged;
}

void Fleet::keep_in_touch(const std::stop_token& stop) {
  while (sleep_unless_stopped(config_.poll, stop)) {
    const std::lock_guard lock(mutex_);
    client_.note_writability(synchronize());
  }
}

RedisResult<> Fleet::synchronize() {
  for (bool settled = false; !settled;) {
    RETURN_IF_ERROR(read_log());
    PurgeLog news = merged(applied_, shared_);
    std::erase_if(news, [&](const auto& purge) { return applied_.contains(purge.first); });
    if (!news.empty()) apply(news);
    // Writing it back also restores a log that Redis has lost, and renews a signature whose key may soon go.
    const bool has_new_keys = signed_with_ && signed_with_ != config_.signing_keys->get();
    settled = shared_is_foreign_ || applied_.empty() ||
              (!has_new_keys && std::ranges::equal(applied_ | std::views::keys, shared_ | std::views::keys));
    if (!settled) {
      ASSIGN_OR_RETURN(settled, write_log());
    }
  }
  return report(std::max(config_.lease, 4 * config_.poll));
}

RedisResult<> Fleet::read_log() {
  ASSIGN_OR_RETURN(const RedisReply head,
                   client_.attempt({"GETRANGE", log_name_, "0", std::to_string(kPurgeLogHeadBytes - 1)}));
  if (head.text.value_or(Bytes()).view() == shared_head_ && !shared_is_foreign_) return {};
  ASSIGN_OR_RETURN(const RedisReply whole, client_.attempt({"GET", log_name_}));
  const auto text = whole.text ? layout_.unseal(log_name_, *whole.text) : std::nullopt;
  const auto log = text ? parse_purge_log(text->view()) : std::nullopt;
  shared_ = log.value_or(PurgeLog());
  shared_head_ = whole.text.value_or(Bytes()).view().substr(0, kPurgeLogHeadBytes);
  // Only a purge overwrites it, or replicas with different keys would never stop.
  const bool is_foreign = !shared_head_.empty() && !log;
  if (!std::exchange(shared_is_foreign_, is_foreign) && is_foreign) {
    counters_.record(
        Event::Kind::damaged, Tier::redis,
        fmt::format("ignoring {}: it was changed, or its writer has another signing key", log_name_));
  }
  return {};
}

void Fleet::apply(const PurgeLog& news) {
  std::ignore = report(kLongestPurge);  // Or it would seem to have died meanwhile.
  std::set<Selection> named;
  for (const auto& [id, selections] : news) named.insert(selections.begin(), selections.end());

  // The replica that took the purge may have lacked the result, and so the list of its partitions.
  std::vector<Selection> unnamed;
  for (const Selection& selection : named) {
    for (const Selection& partition : entries_.partitions_behind(selection, Tiers::Reach::this_daemon)) {
      if (!named.contains(partition)) unnamed.push_back(partition);
    }
  }
  bool succeeded = unnamed.empty() || entries_.purge(unnamed, Tiers::Reach::redis_too).failures.empty();
  if (named.contains({})) named = {Selection{}};
  succeeded &= entries_.purge({named.begin(), named.end()}, Tiers::Reach::this_daemon).failures.empty();

  for (const auto& [id, selections] : news) receipts_.push_back(receipt(id, succeeded));
  while (receipts_.size() > kMostReceipts) receipts_.pop_front();
  remember(news);
  if (!unnamed.empty()) remember({{new_purge_id(applied_), unnamed}});
}

RedisResult<bool> Fleet::write_log() {
  const auto keys = signed_with_ ? config_.signing_keys->get() : nullptr;
  std::string value;
  for (const Bytes& piece : layout_.seal(log_name_, {Bytes(purge_log_text(applied_))})) value += piece.view();
  ASSIGN_OR_RETURN(const RedisReply replaced,
                   client_.attempt({"EVAL", kReplaceScript, "1", log_name_,
                                    std::to_string(kPurgeLogHeadBytes - 1), shared_head_, value}));
  if (replaced.number == 0) return false;
  shared_ = applied_;
  shared_head_ = value.substr(0, kPurgeLogHeadBytes);
  signed_with_ = keys;
  return true;
}

RedisResult<> Fleet::report(std::chrono::milliseconds lasting) {
  RETURN_IF_ERROR(client_.attempt({"SET", own_name_, fmt::format("{}", fmt::join(receipts_, " ")), "PX",
                                   std::to_string(lasting.count())}));
  return {};
}

void Fleet::remember(const PurgeLog& news) {
  applied_ = merged(std::move(applied_), news);
  if (directory_ == nullptr) return;
  // If this fails, the next start only applies them again.
  const Bytes text(purge_log_text(applied_));
  std::ignore = directory_->replace(directory_->path_of(kPurgesFile), {&text, 1});
}

RedisResult<> Fleet::spread(const std::vector<Selection>& selections, Purged& purged) {
  std::unique_lock lock(mutex_);
  const std::string id = new_purge_id(applied_);
  remember({{id, selections}});
  RETURN_IF_ERROR(synchronize());
  if (shared_is_foreign_) RETURN_IF_ERROR(write_log());
  lock.unlock();

  std::set<std::string> awaited;
  RETURN_IF_ERROR(client_.scan(layout_.name_of("replicas:"), [&](const auto& names) -> RedisResult<> {
    awaited.insert(names.begin(), names.end());
    return {};
  }));
  awaited.erase(own_name_);
  purged.replicas = 0;
  const auto deadline = std::chrono::steady_clock::now() + kLongestPurge;
  for (const std::string& name : awaited) {
    for (;; std::this_thread::sleep_for(kReceiptPoll)) {
      ASSIGN_OR_RETURN(const RedisReply receipts, client_.run({"GET", name}));
      if (!receipts.text) break;  // It has gone, and will read the log if it returns.
      if (receipts.text->view().contains(receipt(id, true))) {
        ++purged.replicas;
        break;
      }
      const bool failed = receipts.text->view().contains(receipt(id, false));
      if (!failed && std::chrono::steady_clock::now() < deadline) continue;
      purged.failures.emplace_back(failed ? "another replica could not remove its copies"
                                          : "another replica has not confirmed the purge; it may have "
                                            "another signing key");
      break;
    }
  }
  return {};
}

}  // namespace neutrond::cache
