#pragma once

#include <cstdint>
#include <string>

#include "common/formats/pte/limits.h"
#include "server/jobs/compile/compile.h"
#include "server/toolchain/toolchains.h"

namespace neutrond::jobs {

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
