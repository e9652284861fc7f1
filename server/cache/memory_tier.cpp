#include "server/cache/memory_tier.h"

namespace neutrond::cache {
namespace {

/// Roughly what the index and the allocator spend. Without it, tiny entries would have no limit.
constexpr uint64_t kBookkeepingPerEntry = 256;
constexpr uint64_t kBookkeepingPerPart = 96;

uint64_t memory_cost(const Entry& entry) {
  uint64_t bytes = kBookkeepingPerEntry;
  for (const Bytes& part : entry.parts) bytes += kBookkeepingPerPart + part.size();
  return bytes;
}

}  // namespace

std::optional<Entry> MemoryTier::load(const Key& key) {
  const std::lock_guard lock(mutex_);
  const auto* item = entries_.use(key.digest, key.account, Time::clock::now());
  return item ? std::optional(item->value) : std::nullopt;
}

bool MemoryTier::store(const Entry& entry) {
  const uint64_t cost = memory_cost(entry);
  std::unique_lock lock(mutex_);
  const Time now = Time::clock::now();
  if (!entries_.has_room(entry.key.account, cost, limit_bytes_, now)) return false;
  entries_.put({entry.key.digest, entry.key.account, cost, now, entry});
  const auto evicted = entries_.shrink_to(limit_bytes_, now);
  lock.unlock();

  counters_.record(Event::Kind::write, Tier::memory);
  for (size_t i = 0; i < evicted.size(); ++i) counters_.record(Event::Kind::eviction, Tier::memory);
  return true;
}

void MemoryTier::purge(Purge& purge) {
  const std::lock_guard lock(mutex_);
  std::vector<Digest> selected;
  for (const auto& item : entries_.items()) {
    if (purge.selects(item.value.key)) selected.push_back(item.key);
  }
  for (const Digest& key : selected) entries_.erase(key);
  purge.removed.insert(selected.begin(), selected.end());
}

void MemoryTier::describe(TierStatistics& statistics) const {
  const std::lock_guard lock(mutex_);
  statistics.enabled = limit_bytes_ > 0;
  statistics.entries = entries_.size();
  statistics.bytes = entries_.bytes();
  statistics.bytes_by_account = entries_.bytes_by_account();
  statistics.limit_bytes = limit_bytes_;
}

}  // namespace neutrond::cache
