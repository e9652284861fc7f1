#include "compiler/graph/arguments.h"

#include <algorithm>
#include <cmath>

namespace neutrond {
namespace {

bool fits_32_bits(int64_t number) { return number == static_cast<int32_t>(number); }

template <typename T>
bool holds(const Argument& argument) {
  return std::holds_alternative<T>(argument);
}

bool is_of_kind(const Argument& argument, char kind) {
  switch (kind) {
    case 'T': return holds<ValueId>(argument);
    case 't': return holds<ValueId>(argument) || holds<None>(argument);
    case 'L': return holds<TensorList>(argument);
    case 'O': return holds<TensorList>(argument) || holds<OptionalTensorList>(argument);
    case 'I':
      return holds<IntList>(argument) && std::ranges::all_of(std::get<IntList>(argument), fits_32_bits);
    case 'J': return holds<None>(argument) || is_of_kind(argument, 'I');
    case 'i': return holds<int64_t>(argument) && fits_32_bits(std::get<int64_t>(argument));
    case 'j': return holds<None>(argument) || holds<int64_t>(argument);
    case 'n':
      return holds<int64_t>(argument) || (holds<double>(argument) && !std::isnan(std::get<double>(argument)));
    case 'm': return holds<None>(argument) || is_of_kind(argument, 'n');
    case 'x': return holds<ValueId>(argument) || is_of_kind(argument, 'n');
    case 'b': return holds<bool>(argument);
    case 's': return holds<std::string>(argument);
    default: return true;
  }
}

}  // namespace

bool has_signature(const Node& node, std::string_view signature) {
  return !node.delegate && !node.overwrites && !node.outputs.empty() &&
         std::ranges::equal(node.arguments, signature, is_of_kind);
}

IntList ints_at(const Node& node, size_t i) {
  return is_none_at(node, i) ? IntList{} : std::get<IntList>(node.arguments[i]);
}

std::optional<double> number_at(const Node& node, size_t i) {
  if (const auto* whole = std::get_if<int64_t>(&node.arguments[i])) return static_cast<double>(*whole);
  if (const auto* real = std::get_if<double>(&node.arguments[i])) return *real;
  return std::nullopt;
}

std::optional<int> axis_in(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) return std::nullopt;
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::optional<Shape> broadcast_shape(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shape(b, a);
  Shape result = a;
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& size = result[a.size() - b.size() + i];
    if (size == 1) size = b[i];
    if (b[i] != 1 && b[i] != size) return std::nullopt;
  }
  return result;
}

}  // namespace neutrond
