#include "compiler/graph/arguments.h"

#include <cmath>
#include <ranges>

namespace neutrond {
namespace {

bool fits_32_bits(int64_t number) { return number == static_cast<int32_t>(number); }

template <typename T>
bool holds(const Argument& argument) {
  return std::holds_alternative<T>(argument);
}

bool has_type(const Argument& argument, std::string_view type) {
  if (type == "any" || (type.ends_with('?') && holds<None>(argument))) return true;
  if (type == "int?") return holds<int64_t>(argument);
  if (type.ends_with('?')) type.remove_suffix(1);
  if (holds<ValueId>(argument)) return type == "Tensor" || type == "Operand";
  if (type == "Scalar" || type == "Operand") return !std::isnan(number_in(argument).value_or(NAN));
  if (const auto* whole = std::get_if<int64_t>(&argument)) return type == "int" && fits_32_bits(*whole);
  if (const auto* list = std::get_if<IntList>(&argument))
    return type == "int[]" && std::ranges::all_of(*list, fits_32_bits);
  if (holds<TensorList>(argument)) return type == "Tensor[]" || type == "Tensor?[]";
  return (type == "Tensor?[]" && holds<OptionalTensorList>(argument)) ||
         (type == "bool" && holds<bool>(argument)) || (type == "str" && holds<std::string>(argument));
}

}  // namespace

std::vector<std::string> Schema::operators() const {
  std::vector<std::string> names;
  for (const auto part : std::views::split(operators_, '|')) {
    const std::string name(part.begin(), part.end());
    names.push_back(name.contains("::") ? name : "aten::" + name);
  }
  return names;
}

bool Schema::lists(std::string_view op) const {
  if (!op.contains("::")) return false;
  if (op.starts_with("aten::")) op.remove_prefix(std::string_view("aten::").size());
  return std::ranges::any_of(std::views::split(operators_, '|'),
                             [&](auto name) { return std::ranges::equal(name, op); });
}

bool Schema::fits(const Node& node) const {
  const auto is_of = [](const Argument& argument, uint8_t type) { return has_type(argument, kTypes[type]); };
  return !node.delegate && !node.overwrites && !node.outputs.empty() &&
         (takes_any_arguments() ||
          std::ranges::equal(node.arguments, std::span(types_).first(count_), is_of));
}

std::optional<size_t> Schema::position_of(std::string_view name) const {
  const size_t position = std::ranges::find(names_, name) - names_.begin();
  return position < count_ ? std::optional(position) : std::nullopt;
}

std::optional<double> number_in(const Argument& argument) {
  if (const auto* whole = std::get_if<int64_t>(&argument)) return static_cast<double>(*whole);
  if (const auto* real = std::get_if<double>(&argument)) return *real;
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
