#include "server/cache/tiers.h"

#include <algorithm>

#include "server/cache/partition_list.h"

namespace neutrond::cache {
namespace {

constexpr size_t kRememberedPurges = 256;

}  // namespace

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
  write(entry, in_memory);
}

void Tiers::store_unless_purged(const Entry& entry, uint64_t mark, const std::function<void()>& in_memory) {
  const auto hold = hold_off_purges();
  if (!was_purged(entry, mark)) write(entry, in_memory);
}

void Tiers::write(const Entry& entry, const std::function<void()>& in_memory) {
  if (memory_.store(entry)) in_memory();
  if (disk_ || redis_) {
    const EncodedEntry encoded(entry);
    if (disk_) disk_->store(entry.key, encoded);
    if (redis_) redis_->store(entry.key.digest, encoded);
  }
}

bool Tiers::was_purged(const Entry& entry, uint64_t mark) const {
  // A conversion uses no other entry.
  if (entry.key.level != Level::request || purges_begun_ == mark) return false;
  if (purges_begun_ - mark > latest_purges_.size()) return true;
  const std::vector<Digest> partitions = listed_partitions(entry.parts);
  const auto touches = [&](const Selection& selection) {
    return Purge{selection}.selects(entry.key) ||
           (selection.key && std::ranges::count(partitions, *selection.key) > 0);
  };
  return std::any_of(latest_purges_.begin(), latest_purges_.begin() + (purges_begun_ - mark),
                     [&](const auto& selections) { return std::ranges::any_of(selections, touches); });
}

Purged Tiers::purge(const std::vector<Selection>& selections, Reach reach) {
  return sweep(selections, reach, selections);
}

Purged Tiers::discard(const Digest& key) { return sweep({{.key = key}}, Reach::redis_too, {}); }

std::vector<Selection> Tiers::partitions_behind(const Selection& selection, Reach reach) {
  if (!selection.key) return {};
  const Key key{.digest = *selection.key};
  std::optional<Entry> entry = memory_.load(key);
  if (!entry && disk_) entry = disk_->load(key);
  if (!entry && reach == Reach::redis_too) entry = find_latest(key);
  if (!entry || !Purge{selection}.selects(entry->key)) return {};
  std::vector<Selection> partitions;
  for (const Digest& partition : listed_partitions(entry->parts)) partitions.push_back({.key = partition});
  return partitions;
}

Purged Tiers::sweep(const std::vector<Selection>& selections, Reach reach,
                    std::vector<Selection> remembered) {
  const std::lock_guard alone(one_purge_);
  {
    const std::lock_guard first_in_line(turnstile_);
    const std::lock_guard no_writes(writes_);
    ++purges_begun_;
    latest_purges_.push_front(std::move(remembered));
    if (latest_purges_.size() > kRememberedPurges) latest_purges_.pop_back();
  }
  Purge purge;
  for (const Selection& selection : selections) {
    purge.selection = selection;
    if (redis_ && reach == Reach::redis_too) redis_->purge(purge);
    if (disk_) disk_->purge(purge);
    memory_.purge(purge);
  }
  ++purges_ended_;
  const std::set failures(purge.failures.begin(), purge.failures.end());
  return {purge.removed.size(), {failures.begin(), failures.end()}};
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
