#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "common/formats/pte/limits.h"
#include "server/cache/cache.h"
#include "server/toolchain/toolchains.h"

namespace neutrond::jobs {

/// Called on any thread.
struct Observer {
  std::function<void(std::string_view stage, std::chrono::nanoseconds took)> stage_ended = [](auto...) {};
  std::function<void(std::string_view toolchain, std::string_view outcome, std::chrono::nanoseconds took)>
      toolchain_ran = [](auto...) {};
};

/// What all of a daemon's jobs share. It outlives them.
struct Environment {
  const Toolchains& toolchains;
  cache::Cache& cache;
  std::string build_id;
  int64_t max_upload_bytes = 0;
  GraphLimits graph_limits;
  Observer observer;
};

}  // namespace neutrond::jobs
