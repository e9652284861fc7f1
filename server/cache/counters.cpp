#include "server/cache/counters.h"

namespace neutrond::cache {
namespace {

template <typename T>
T& by_tier(Tier tier, T& memory, T& disk, T& redis) {
  return tier == Tier::memory ? memory : tier == Tier::disk ? disk : redis;
}

}  // namespace

std::string_view name_of(Tier tier) {
  switch (tier) {
    case Tier::memory: return "memory";
    case Tier::disk: return "disk";
    case Tier::redis: return "redis";
  }
  return {};
}

void Counters::record(const Event& event) {
  add(event);
  if (observer_) observer_(event);
}

Statistics Counters::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

void Counters::add(const Event& event) {
  const std::lock_guard lock(mutex_);
  LevelStatistics& level = event.level == Level::request ? totals_.request : totals_.partition;
  TierStatistics& tier = by_tier(event.tier, totals_.memory, totals_.disk, totals_.redis);
  level.time_saved += event.time_saved;
  switch (event.kind) {
    case Event::Kind::hit: ++by_tier(event.tier, level.memory_hits, level.disk_hits, level.redis_hits); break;
    case Event::Kind::miss: ++level.misses; break;
    case Event::Kind::shared: ++level.shared; break;
    case Event::Kind::bypassed: ++level.bypassed; break;
    case Event::Kind::write: ++tier.writes; break;
    case Event::Kind::eviction: ++tier.evictions; break;
    case Event::Kind::damaged: ++tier.damaged; break;
    case Event::Kind::error: ++tier.errors; break;
    case Event::Kind::lease_wait: ++totals_.lease_waits; break;
  }
}

}  // namespace neutrond::cache
