#include "compiler/executorch/arena.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

namespace neutrond {
namespace {

using Buffers = std::span<const Lifetime>;
using Conflicts = std::vector<std::vector<uint32_t>>;

template <typename Key>
std::vector<uint32_t> sorted_by(Buffers buffers, Key key) {
  std::vector<uint32_t> indices(buffers.size());
  std::iota(indices.begin(), indices.end(), 0);
  std::ranges::stable_sort(indices, {}, [&](uint32_t index) { return key(buffers[index]); });
  return indices;
}

/// The holes of an arena that grows on demand.
class FreeList {
 public:
  int64_t take(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      remove(offset);
      if (size > bytes) add(offset + bytes, size - bytes);
      return offset;
    }
    const int64_t offset = absorb_hole_before(end_);
    end_ = offset + bytes;
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    int64_t end = offset + bytes;
    if (by_offset_.contains(end)) end += remove(end);
    const int64_t start = absorb_hole_before(offset);
    add(start, end - start);
  }

  int64_t end() const { return end_; }

 private:
  /// Removes the hole that ends at `offset`, if there is one, and returns where it starts.
  int64_t absorb_hole_before(int64_t offset) {
    const auto after = by_offset_.lower_bound(offset);
    if (after == by_offset_.begin()) return offset;
    const auto [start, size] = *std::prev(after);
    return start + size == offset ? offset - remove(start) : offset;
  }

  void add(int64_t offset, int64_t size) {
    by_offset_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }

  int64_t remove(int64_t offset) {
    const int64_t size = by_offset_.extract(offset).mapped();
    by_size_.erase({size, offset});
    return size;
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t end_ = 0;
};

/// Allocates and frees as the program runs, as malloc would.
Arena pack_in_time_order(Buffers buffers, const std::vector<uint32_t>& by_birth) {
  const std::vector<uint32_t> by_death =
      sorted_by(buffers, [](const Lifetime& buffer) { return buffer.last; });
  std::vector<int64_t> offsets(buffers.size());
  FreeList holes;
  auto dying = by_death.begin();
  for (const uint32_t born : by_birth) {
    for (; buffers[*dying].last < buffers[born].first; ++dying) {
      holes.give_back(offsets[*dying], buffers[*dying].bytes);
    }
    offsets[born] = holes.take(buffers[born].bytes);
  }
  return {std::move(offsets), holes.end()};
}

/// For each buffer, those that are alive with it. None if there are far more pairs than buffers.
std::optional<Conflicts> find_conflicts(Buffers buffers, const std::vector<uint32_t>& by_birth) {
  constexpr size_t kFreePairs = 1 << 19;
  constexpr size_t kPairsPerBuffer = 32;
  Conflicts conflicts(buffers.size());
  std::vector<uint32_t> alive;
  size_t pairs = 0;
  for (const uint32_t born : by_birth) {
    std::erase_if(alive, [&](uint32_t other) { return buffers[other].last < buffers[born].first; });
    pairs += alive.size();
    if (pairs > kFreePairs + kPairsPerBuffer * buffers.size()) return std::nullopt;
    for (const uint32_t other : alive) conflicts[other].push_back(born);
    conflicts[born] = alive;
    alive.push_back(born);
  }
  return conflicts;
}

/// The most that is alive at once. No arena can be smaller.
int64_t peak_of(Buffers buffers, const std::vector<uint32_t>& by_birth) {
  const std::vector<uint32_t> by_death =
      sorted_by(buffers, [](const Lifetime& buffer) { return buffer.last; });
  auto dying = by_death.begin();
  int64_t live = 0;
  int64_t peak = 0;
  for (const uint32_t born : by_birth) {
    for (; buffers[*dying].last < buffers[born].first; ++dying) live -= buffers[*dying].bytes;
    peak = std::max(peak, live += buffers[born].bytes);
  }
  return peak;
}

/// Puts each buffer in turn at the lowest offset that the ones before it leave free.
Arena pack_first_fit(Buffers buffers, const Conflicts& conflicts, const std::vector<uint32_t>& indices) {
  constexpr int64_t kUnplaced = -1;
  Arena arena{.offsets = std::vector(buffers.size(), kUnplaced)};
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const uint32_t index : indices) {
    taken.clear();
    for (const uint32_t other : conflicts[index]) {
      const int64_t start = arena.offsets[other];
      if (start != kUnplaced) taken.emplace_back(start, start + buffers[other].bytes);
    }
    std::ranges::sort(taken);
    int64_t offset = 0;
    for (const auto& [start, end] : taken) {
      if (offset + buffers[index].bytes <= start) break;
      offset = std::max(offset, end);
    }
    arena.offsets[index] = offset;
    arena.bytes = std::max(arena.bytes, offset + buffers[index].bytes);
  }
  return arena;
}

}  // namespace

// The problem is NP-hard, and no one heuristic wins on every graph, so the best of several does.
Arena pack_arena(std::span<const Lifetime> buffers) {
  const std::vector<uint32_t> by_birth =
      sorted_by(buffers, [](const Lifetime& buffer) { return std::pair(buffer.first, -buffer.bytes); });
  Arena best = pack_in_time_order(buffers, by_birth);
  const std::optional<Conflicts> conflicts = find_conflicts(buffers, by_birth);
  if (!conflicts) return best;

  const int64_t least = peak_of(buffers, by_birth);
  // The buffers that end highest may find a better place if they choose first.
  const auto try_sorting = [&](auto key) {
    constexpr int kMostRounds = 8;
    std::vector<uint32_t> indices = sorted_by(buffers, key);
    for (int round = 0; round < kMostRounds && best.bytes > least; ++round) {
      Arena arena = pack_first_fit(buffers, *conflicts, indices);
      std::ranges::stable_partition(indices,
                                    [&](uint32_t i) { return arena.offsets[i] + buffers[i].bytes > least; });
      if (arena.bytes < best.bytes) best = std::move(arena);
    }
  };
  try_sorting([](const Lifetime& buffer) { return std::pair(-buffer.bytes, buffer.first); });
  try_sorting([](const Lifetime& buffer) { return std::pair(-buffer.bytes, -buffer.last); });
  try_sorting([](const Lifetime& buffer) { return std::pair(buffer.first - buffer.last, -buffer.bytes); });
  return best;
}

}  // namespace neutrond
