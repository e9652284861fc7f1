#pragma once

#include <string_view>

#include "common/base/error.h"
#include "compiler/graph/graph.h"

namespace neutrond {

/// Parses graph text (docs/graph-text.md) in which quantization is abbreviated:
///
///   %x = input f32[1,3,8,8] -> 0.05, -3          quantizes and dequantizes the line's first value
///   %w = weights [4,3,1,1]                       dequantizes random int8 constants of scale 0.01
///   %w = weights [4,3,1,1] along 0               the same, with a scale for each of that axis's indices
///
/// Statements may also be separated by semicolons. With no `return`, the last value is the output.
Result<Program> parse_sketch(std::string_view sketch);

}  // namespace neutrond
