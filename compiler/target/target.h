#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/error.h"
#include "common/base/version.h"

namespace neutrond {

/// What one chip takes with one SDK release. The figures are those that ExecuTorch's NXP backend checks.
struct Target {
  std::string_view chip;
  Version rules;  // The release. Each LiteRT operator's row says which release first takes it.

  int64_t macs = 8;  // Channels are padded to a multiple of this.
  int64_t max_window = 4096;
  int64_t max_filter_volume = 65535;
  int64_t max_transposed_stride = 2;
  int64_t max_groups = 128;              // Ours: each group becomes several operators.
  int64_t max_divisor_runs = 7;          // Ours, likewise.
  int64_t max_index_runs = 32;           // Ours, likewise.
  int64_t max_segments = 16;             // Ours: each costs as much as an operator.
  int64_t max_matrix_weights = 1 << 19;  // Ours, for the flash.
  int64_t max_softmax_channels = 2040;
  int64_t max_softmax_rows = 4096;
  int64_t max_softmax_elements = 524288;
  int64_t softmax_channel_multiple = 1;
  int64_t max_prelu_elements = 4096;  // Well below the smallest size known to give wrong values.
  int64_t max_scale_ratio = 16384;
  int64_t max_ports = 255;  // The payload header counts them in one byte.
};

/// Oldest first. A row holds until the next one for its chip.
inline constexpr Target kTargets[] = {
    {.chip = "imxrt700", .rules = {3, 1, 3}, .softmax_channel_multiple = 8},
    {.chip = "imxrt700", .rules = {3, 2, 0}},
};
inline constexpr Version kOldestSdk = kTargets[0].rules;
inline constexpr Version kNewestSdk = std::end(kTargets)[-1].rules;

/// With no SDK version, the newest rules apply. Refuses an unknown chip, and an SDK before its first row.
Result<Target> find_target(std::string_view chip, std::optional<Version> sdk = std::nullopt);

}  // namespace neutrond
