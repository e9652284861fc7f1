#pragma once

#include <optional>
#include <utility>

#include "common/formats/pte/limits.h"
#include "compiler/graph/array.h"
#include "compiler/graph/text/scanner.h"

namespace neutrond {

/// Reads `f32[1,3,8,8]@[0,2,3,1]`. After an error it gives some harmless type.
TensorType scan_type(Scanner& scanner, const GraphLimits& limits);

/// Reads a tensor's elements in any of their forms. It gives none after an error.
std::optional<Array> scan_data(Scanner& scanner, const TensorType& type);

/// The other way round.
std::string data_text(const Array& array);
std::string element_text(DType dtype, double number);
std::string hex_text(std::string_view bytes);

template <typename Items, typename Print>
std::string joined(const Items& items, std::string_view separator, Print print) {
  std::string text;
  bool is_first = true;
  for (const auto& item : items) {
    if (!std::exchange(is_first, false)) text += separator;
    text += print(item);
  }
  return text;
}

}  // namespace neutrond
