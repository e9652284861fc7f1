#pragma once

#include <cstdint>

namespace neutrond {

/// Bounds on what an importer accepts. They keep a small hostile file from costing much, and let the
/// compiler multiply sizes without overflow.
struct GraphLimits {
  int64_t max_nodes = 200'000;  // Over all methods.
  int64_t max_rank = 16;        // ExecuTorch's own limit.
  int64_t max_tensor_bytes = int64_t{1} << 31;
};

}  // namespace neutrond
