#pragma once

#include "common/formats/pte/pte_file.h"
#include "compiler/graph/graph.h"

namespace neutrond {

/// The graph of one method, which must have one chain and no control flow. Its nodes have no names yet,
/// and it is not verified.
Result<Graph> read_method(PteFile& file, const pte::Method& method, const GraphLimits& limits);

}  // namespace neutrond
