#pragma once

#include "common/base/error.h"
#include "common/formats/pte/limits.h"
#include "compiler/graph/graph.h"

namespace neutrond {

/// Reads and verifies a .pte file. Constants and payloads are slices of `file`, not copies. A view that
/// the file leaves implicit becomes an `aten::view_copy` node.
Result<Program> read_pte(const Bytes& file, const GraphLimits& limits = {});

}  // namespace neutrond
