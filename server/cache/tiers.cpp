#include "server/cache/tiers.h"

namespace neutrond::cache {

Tiers::Tiers(const Settings& settings, Counters& counters) : memory_(settings.memory_bytes, counters) {
  if (settings.directory) disk_.emplace(*settings.directory, settings.kind, settings.disk_bytes, counters);
  if (settings.redis) redis_.emplace(*settings.redis, settings.kind, settings.redis_config, counters);
}

std::optional<Tiers::Found> Tiers::find_in_memory(const Key& key) {
  std::optional<Entry> entry = memory_.load(key);
  if (!entry) return std::nullopt;
  if (disk_) disk_->note_use(key);
  return Found{*std::move(entry), Tier::memory};
}

std::optional<Tiers::Found> Tiers::find(const Key& key) {
  if (auto found = find_in_memory(key)) return found;
  const uint64_t purges_ended = purges_ended_;
  if (auto entry = disk_ ? disk_->load(key) : std::nullopt) {
    entry->key.account = key.account;
    promote(*entry, nullptr, purges_ended);
    return Found{*std::move(entry), Tier::disk};
  }
  if (auto loaded = redis_ ? redis_->load(key.digest) : std::nullopt) {
    loaded->entry.key.account = key.account;
    promote(loaded->entry, &loaded->encoded, purges_ended);
    return Found{std::move(loaded->entry), Tier::redis};
  }
  return std::nullopt;
}

std::optional<Entry> Tiers::find_latest(const Key& key) {
  if (auto loaded = redis_ ? redis_->load(key.digest) : std::nullopt) return std::move(loaded->entry);
  if (auto entry = disk_ ? disk_->load(key) : std::nullopt) return entry;
  return memory_.load(key);
}

void Tiers::store(const Entry& entry, const std::function<void()>& in_memory) {
  const auto hold = hold_off_purges();
  if (memory_.store(entry)) in_memory();
  if (disk_ || redis_) {
    const EncodedEntry encoded(entry);
    if (disk_) disk_->store(entry.key, encoded);
    if (redis_) redis_->store(entry.key.digest, encoded);
  }
}

Purged Tiers::purge(const Selection& selection) {
  {
    const std::lock_guard first_in_line(turnstile_);
    const std::lock_guard no_writes(writes_);
    ++purges_begun_;
  }
  Purge purge{.selection = selection};
  if (redis_) redis_->purge(purge);
  if (disk_) disk_->purge(purge);
  memory_.purge(purge);
  ++purges_ended_;
  return {purge.removed.size(), std::move(purge.failures)};
}

void Tiers::describe(Statistics& statistics) const {
  memory_.describe(statistics.memory);
  if (disk_) disk_->describe(statistics.disk);
  if (redis_) redis_->describe(statistics.redis);
}

std::shared_lock<std::shared_mutex> Tiers::hold_off_purges() {
  const std::lock_guard in_line(turnstile_);
  return std::shared_lock(writes_);
}

void Tiers::promote(const Entry& entry, const EncodedEntry* for_disk, uint64_t purges_ended_before_read) {
  const auto hold = hold_off_purges();
  // A read that overlapped a purge must not bring the purged entry back.
  if (purges_begun_ != purges_ended_before_read) return;
  if (disk_ && for_disk) disk_->store(entry.key, *for_disk);
  memory_.store(entry);
}

}  // namespace neutrond::cache
