#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/error.h"
#include "common/formats/pte/limits.h"
#include "compiler/graph/graph.h"

// The text form of graphs. docs/graph-text.md has the grammar.

namespace neutrond {

/// Parses and verifies. An error names its line. All data in the text together counts as one tensor
/// against `limits.max_tensor_bytes`, since a short line can ask for a lot.
Result<Program> parse_program(std::string_view text, const GraphLimits& limits = {});
/// The same, for text that holds one method.
Result<Graph> parse_graph(std::string_view text, const GraphLimits& limits = {});

struct TextStyle {
  bool node_names = true;
  /// Longer constants, payloads and other blobs are left out. Such text does not parse.
  std::optional<int64_t> max_data_bytes;
};

/// Graphs that differ only in value ids and unused values print alike. Value ids must be in range.
std::string to_text(const Graph& graph, const TextStyle& style = {});
std::string to_text(const Program& program, const TextStyle& style = {});

}  // namespace neutrond
