#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace neutrond::cost {

/// It takes memory from its writer, or from the start if it has none, to its last reader.
struct Buffer {
  int64_t bytes = 0;
  bool lasts = false;  // It is needed after the last task.
};

/// The lists may have repeats.
struct Task {
  using Indices = absl::InlinedVector<int, 4>;

  Indices after;  // Earlier tasks that must stay so.
  Indices reads;
  Indices writes;
};

/// An order of the tasks with a lower peak of memory than they have, if it finds one. The least is NP-hard
/// to find; this takes O(n log n) time.
std::optional<std::vector<int>> order_with_lower_peak(std::vector<Task> tasks,
                                                      std::span<const Buffer> buffers);

}  // namespace neutrond::cost
