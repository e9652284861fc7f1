#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace neutrond {

/// Memory that is needed from step `first` to step `last`, both included.
struct Lifetime {
  int64_t bytes = 0;
  int64_t first = 0;
  int64_t last = 0;
};

struct Arena {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

/// Gives each buffer an offset, such that buffers that are alive together do not overlap. Offsets are
/// sums of sizes, so aligned sizes give aligned offsets. Sizes must be positive. Takes O(n log n) time.
Arena pack_arena(std::span<const Lifetime> buffers);

}  // namespace neutrond
