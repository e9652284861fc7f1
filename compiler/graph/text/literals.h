#pragma once

#include <optional>

#include "common/formats/pte/limits.h"
#include "compiler/graph/array.h"
#include "compiler/graph/text/scanner.h"

namespace neutrond {

/// Reads `f32[1,3,8,8]@[0,2,3,1]`. After an error it gives some harmless type.
TensorType scan_type(Scanner& scanner, const GraphLimits& limits);

/// Reads a tensor's elements in any of their forms. It gives none after an error.
std::optional<Array> scan_data(Scanner& scanner, const TensorType& type);

/// Whether `number` can stand in text as an element of this type, and come back the same.
bool is_element(DType dtype, double number);

}  // namespace neutrond
