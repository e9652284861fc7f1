#pragma once

#include <vector>

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/formats/pte/limits.h"
#include "neutrond/v1/graph.pb.h"

namespace neutrond {

struct ParsedEdgeGraph {
  v1::EdgeGraph structure;     // Everything but the buffers,
  std::vector<Bytes> buffers;  // which are slices of the serialized message.
};

/// Parses an EdgeGraph without copying its weights. Two bytes on the wire can stand for a hundred in memory,
/// so the parts are counted against `limits` before any is allocated.
Result<ParsedEdgeGraph> parse_edge_graph(const Bytes& message, const GraphLimits& limits);

}  // namespace neutrond
