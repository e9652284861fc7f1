#pragma once

#include <chrono>
#include <cstdint>

namespace neutrond {

/// Bounds on NXP's converter. All but `parallel_runs` hold for each run.
struct ConverterLimits {
  std::chrono::milliseconds timeout = std::chrono::seconds(300);  // ExecuTorch's own backend waits as long.
  int64_t memory_bytes = int64_t{8} << 30;                        // Resident, over all of a run's processes.
  int64_t output_bytes = int64_t{512} << 20;                      // Its files and its log together.
  int parallel_runs = 0;  // In the whole daemon; 0 means one for each core.
};

}  // namespace neutrond
