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

bool has_type(const Argument& argument, uint8_t type) {
  const auto is_scalar = [&] { return !std::isnan(number_in(argument).value_or(NAN)); };
  const auto is_ints = [&] {
    return holds<IntList>(argument) && std::ranges::all_of(std::get<IntList>(argument), fits_32_bits);
  };
  switch (type) {
    case Schema::type_named("Tensor"): return holds<ValueId>(argument);
    case Schema::type_named("Tensor?"): return holds<ValueId>(argument) || holds<None>(argument);
    case Schema::type_named("Tensor[]"): return holds<TensorList>(argument);
    case Schema::type_named("Tensor?[]"):
      return holds<TensorList>(argument) || holds<OptionalTensorList>(argument);
    case Schema::type_named("int[]"): return is_ints();
    case Schema::type_named("int[]?"): return is_ints() || holds<None>(argument);
    case Schema::type_named("int"):
      return holds<int64_t>(argument) && fits_32_bits(std::get<int64_t>(argument));
    case Schema::type_named("int?"): return holds<int64_t>(argument) || holds<None>(argument);
    case Schema::type_named("Scalar"): return is_scalar();
    case Schema::type_named("Scalar?"): return is_scalar() || holds<None>(argument);
    case Schema::type_named("Operand"): return is_scalar() || holds<ValueId>(argument);
    case Schema::type_named("bool"): return holds<bool>(argument);
    case Schema::type_named("str"): return holds<std::string>(argument);
    default: return true;
  }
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
  const bool is_aten = op.starts_with("aten::");
  if (is_aten) op.remove_prefix(std::string_view("aten::").size());
  for (size_t at = 0; (at = operators_.find(op, at)) != std::string_view::npos; ++at) {
    const size_t end = at + op.size();
    if ((at == 0 || operators_[at - 1] == '|') && (end == operators_.size() || operators_[end] == '|'))
      return is_aten != op.contains("::");
  }
  return false;
}

bool Schema::fits(const Node& node) const {
  return !node.delegate && !node.overwrites && !node.outputs.empty() &&
         (takes_any_arguments() ||
          std::ranges::equal(node.arguments, std::span(types_).first(count_), has_type));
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
