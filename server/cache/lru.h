#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "common/host/sha256.h"
#include "server/cache/clock.h"

namespace neutrond::cache {

/// Sized values, each charged to an account, in the order of their last use. Room is made at the cost of the
/// account that holds the most, so none loses a value while it is within an equal share, and whatever one
/// leaves free the others may fill. Not thread-safe.
template <typename Value>
class Lru {
 public:
  /// A value that nobody has used for this long goes first, so that a team that has left keeps no share.
  static constexpr std::chrono::days kStaleAfter{14};

  struct Item {
    Digest key;
    std::string account;  // Empty if it is not known.
    uint64_t bytes = 0;
    Time used;
    Value value;
  };
  using Items = std::list<Item>;

  /// Null if there is none.
  Item* find(const Digest& key) {
    const auto found = index_.find(key);
    return found == index_.end() ? nullptr : &*found->second;
  }

  /// Makes the item the most recent. One that several accounts use passes to the one that holds less, where
  /// it is safer. Null if there is none.
  Item* use(const Digest& key, const std::string& account, Time now) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    const auto item = found->second;
    const bool passes = item->account.empty() || held_by(account) + item->bytes < held_by(item->account);
    Items taken = take(item);
    if (passes) item->account = account;
    item->used = now;
    return &append(taken);
  }

  /// Makes no room: call shrink_to() next.
  void put(Item item) {
    erase(item.key);
    Items added;
    added.push_back(std::move(item));
    index_[added.front().key] = added.begin();
    append(added);
  }

  std::optional<Value> erase(const Digest& key) {
    const auto found = index_.extract(key);
    if (!found) return std::nullopt;
    return std::move(take(found.mapped()).front().value);
  }

  /// Whether a new item would outlast shrink_to(). If not, it would only take its account's others with it.
  bool has_room(const std::string& account, uint64_t bytes, uint64_t limit, Time now) const {
    uint64_t kept = bytes;
    for (const auto& [name, holding] : holdings_) {
      if (name != account && !is_stale(holding.items.back(), now)) kept += std::min(holding.bytes, bytes);
    }
    return kept <= limit;
  }

  /// Takes out items, for the caller to dispose of outside its lock.
  Items shrink_to(uint64_t limit, Time now) {
    const auto claim_to_go = [&](const auto& named) {
      const Item& oldest = named.second.items.front();
      return std::tuple(is_stale(oldest, now), named.second.bytes, now - oldest.used);
    };
    Items evicted;
    while (bytes_ > limit) {
      const auto item = std::ranges::max_element(holdings_, {}, claim_to_go)->second.items.begin();
      index_.erase(item->key);
      evicted.splice(evicted.end(), take(item));
    }
    return evicted;
  }

  auto items() const {
    return index_ | std::views::transform([](const auto& found) -> const Item& { return *found.second; });
  }
  size_t size() const { return index_.size(); }
  uint64_t bytes() const { return bytes_; }
  std::map<std::string, uint64_t> bytes_by_account() const {
    std::map<std::string, uint64_t> sizes;
    for (const auto& [account, holding] : holdings_) sizes[account] = holding.bytes;
    return sizes;
  }

 private:
  struct Holding {
    Items items;  // Never empty. The least recent comes first.
    uint64_t bytes = 0;
  };

  static bool is_stale(const Item& item, Time now) { return now - item.used > kStaleAfter; }

  uint64_t held_by(const std::string& account) const {
    const auto found = holdings_.find(account);
    return found == holdings_.end() ? 0 : found->second.bytes;
  }

  /// These two splice, which keeps the index's iterators valid.
  Items take(typename Items::iterator item) {
    const auto holding = holdings_.find(item->account);
    Items taken;
    taken.splice(taken.end(), holding->second.items, item);
    holding->second.bytes -= item->bytes;
    bytes_ -= item->bytes;
    if (holding->second.items.empty()) holdings_.erase(holding);
    return taken;
  }
  Item& append(Items& one) {
    Holding& holding = holdings_[one.front().account];
    holding.bytes += one.front().bytes;
    bytes_ += one.front().bytes;
    holding.items.splice(holding.items.end(), one);
    return holding.items.back();
  }

  std::map<std::string, Holding> holdings_;
  std::unordered_map<Digest, typename Items::iterator, DigestHash> index_;
  uint64_t bytes_ = 0;
};

}  // namespace neutrond::cache
