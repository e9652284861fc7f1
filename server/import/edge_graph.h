#pragma once

#include "common/base/error.h"
#include "common/formats/pte/limits.h"
#include "compiler/graph/graph.h"

namespace neutrond {

/// Reads and verifies a serialized neutrond.v1.EdgeGraph, which may be hostile. Constants and payloads are
/// slices of `message`, not copies.
Result<Program> import_edge_graph(const Bytes& message, const GraphLimits& limits = {});

}  // namespace neutrond
