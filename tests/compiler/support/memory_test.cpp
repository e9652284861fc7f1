#include "compiler/support/memory.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace neutrond {
namespace {

constexpr size_t kMiB = 1 << 20;
constexpr uint8_t kMark = 0xA5;

/// Memory that is fresh from the kernel holds zeros.
size_t count_recycled(size_t buffers, size_t size) {
  std::vector<std::shared_ptr<uint8_t[]>> held(buffers);
  std::ranges::generate(held, [&] { return allocate_bytes(size); });
  return std::ranges::count_if(held,
                               [](const auto& buffer) { return std::exchange(buffer[0], kMark) == kMark; });
}

TEST(AllocateBytes, KeepsABoundedAmountForLater) {
  count_recycled(10, 4 * kMiB);
  EXPECT_EQ(count_recycled(10, 4 * kMiB), kMaxSpareBytes / (4 * kMiB));
  count_recycled(1, kMaxSpareBytes + 1);
  EXPECT_EQ(count_recycled(1, kMaxSpareBytes + 1), 0);
}

TEST(AllocateBytes, RecyclesOnlyACloseFit) {
  for (const auto& [size, fits] : {std::pair{7 * kMiB, 1}, {8 * kMiB + 1, 0}, {6 * kMiB, 0}}) {
    count_recycled(2, 8 * kMiB);
    EXPECT_EQ(count_recycled(1, size), fits) << size;
  }
}

}  // namespace
}  // namespace neutrond
