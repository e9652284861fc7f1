#pragma once

#include "common/base/error.h"
#include "common/formats/pte/limits.h"
#include "compiler/graph/graph.h"

namespace neutrond {

/// Checks what every pass and the writer rely on: ids in range, each value defined once and before its
/// uses, sound types within the limits, constants that fit their types, and sane overwrites. It knows no
/// operators, and takes linear time. Errors are `invalid_model` or `limit_exceeded`.
Result<> verify(const Graph& graph, const GraphLimits& limits = {});
/// Also checks that there is a method, and that method names and data keys are unique.
Result<> verify(const Program& program, const GraphLimits& limits = {});

/// By PyTorch's convention: "aten::copy_" does, and "aten::__and__" does not.
inline bool works_in_place(std::string_view op) { return op.ends_with('_') && !op.ends_with("__"); }

/// An importer calls this before it asks a type for its size, or makes an Array of it.
Result<> verify(const TensorType& type, const GraphLimits& limits = {});
/// An importer calls this before it builds that many nodes.
Result<> verify_node_count(int64_t count, const GraphLimits& limits = {});

}  // namespace neutrond
