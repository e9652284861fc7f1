#pragma once

#include <cstdint>
#include <list>
#include <unordered_map>
#include <utility>

#include "common/host/sha256.h"

namespace neutrond::cache {

/// Sized values in the order of their last use. Not thread-safe.
template <typename Value>
class Lru {
 public:
  struct Item {
    Digest key;
    uint64_t bytes = 0;
    Value value;
  };
  using Items = std::list<Item>;

  /// Makes the value the most recent. Null if there is none.
  Value* use(const Digest& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    items_.splice(items_.end(), items_, found->second);
    return &found->second->value;
  }

  void put(const Digest& key, uint64_t bytes, Value value = {}) {
    erase(key);
    index_[key] = items_.insert(items_.end(), {key, bytes, std::move(value)});
    bytes_ += bytes;
  }

  void erase(const Digest& key) {
    const auto found = index_.extract(key);
    if (!found) return;
    bytes_ -= found.mapped()->bytes;
    items_.erase(found.mapped());
  }

  /// Takes out the least recent items, for the caller to dispose of outside its lock.
  Items shrink_to(uint64_t limit) {
    Items evicted;
    while (bytes_ > limit) {
      bytes_ -= items_.front().bytes;
      index_.erase(items_.front().key);
      evicted.splice(evicted.end(), items_, items_.begin());
    }
    return evicted;
  }

  /// The least recent comes first.
  const Items& items() const { return items_; }
  uint64_t bytes() const { return bytes_; }

 private:
  Items items_;
  std::unordered_map<Digest, typename Items::iterator, DigestHash> index_;
  uint64_t bytes_ = 0;
};

}  // namespace neutrond::cache
