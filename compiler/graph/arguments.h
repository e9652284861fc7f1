#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "compiler/graph/graph.h"

namespace neutrond {

/// Operators and their arguments, much as PyTorch declares them: "add|sub(Tensor self, Operand other, Scalar
/// alpha)". A name without a namespace is ATen's. With no parentheses, any arguments fit.
class Schema {
 public:
  /// `?` allows None. An Operand is a tensor or a Scalar, and a Scalar is a number other than NaN. Every int
  /// but an `int?` fits 32 bits, so that products of two cannot overflow.
  static constexpr auto kTypes =
      std::to_array<std::string_view>({"Tensor", "Tensor?", "Tensor[]", "Tensor?[]", "int[]", "int[]?", "int",
                                       "int?", "Scalar", "Scalar?", "Operand", "bool", "str", "any"});
  static consteval uint8_t type_named(std::string_view name) {
    uint8_t type = 0;
    while (kTypes.at(type) != name) ++type;
    return type;
  }

  constexpr Schema() = default;
  /// A mistake in the text is an error at compile time.
  consteval Schema(const char* literal) {
    std::string_view text = literal;
    const auto take_until = [&](std::string_view ends) {
      const std::string_view taken = text.substr(0, text.find_first_of(ends));
      text.remove_prefix(std::min(text.find_first_not_of(' ', taken.size() + 1), text.size()));
      return taken;
    };
    for (operators_ = take_until("("); !text.empty(); ++count_) {
      types_.at(count_) = type_named(take_until(" "));
      names_[count_] = take_until(",)");
    }
  }

  /// With their namespaces.
  std::vector<std::string> operators() const;
  bool lists(std::string_view op) const;
  bool takes_any_arguments() const { return count_ == 0; }
  /// Whether the node is a plain kernel call with these arguments, whatever its operator.
  bool fits(const Node& node) const;
  std::optional<size_t> position_of(std::string_view name) const {
    for (size_t i = 0; i < count_; ++i) {
      if (names_[i] == name) return i;
    }
    return std::nullopt;
  }

 private:
  std::string_view operators_;
  std::array<std::string_view, 9> names_{};
  std::array<uint8_t, 9> types_{};
  size_t count_ = 0;
};

inline constexpr Schema kConvolution =
    "convolution(Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] dilation, "
    "bool transposed, int[] output_padding, int groups)";
inline constexpr Schema kMaxPool =
    "max_pool2d_with_indices|max_pool2d(Tensor self, int[] kernel_size, int[] stride, int[] padding, int[] "
    "dilation, bool ceil_mode)";
inline constexpr Schema kAveragePool =
    "avg_pool2d(Tensor self, int[] kernel_size, int[] stride, int[] padding, bool ceil_mode, bool "
    "count_include_pad, int? divisor_override)";
inline constexpr Schema kBatchNorm =
    "_native_batch_norm_legit_no_training(Tensor input, Tensor? weight, Tensor? bias, Tensor mean, Tensor "
    "var, Scalar momentum, Scalar eps)";

/// Nothing, if the argument is not a number.
std::optional<double> number_in(const Argument& argument);

/// A node's arguments by name. The schema must fit the node, and have each name that is asked for.
class Call {
 public:
  Call(const Node& node, const Schema& schema) : node(node), schema_(schema) {}

  const Node& node;

  bool has(std::string_view name) const { return schema_.position_of(name).has_value(); }
  size_t position_of(std::string_view name) const { return schema_.position_of(name).value(); }
  const Argument& argument(std::string_view name) const { return node.arguments[position_of(name)]; }
  /// The first argument, whatever its name.
  ValueId input() const { return std::get<ValueId>(node.arguments[0]); }
  ValueId tensor(std::string_view name) const { return std::get<ValueId>(argument(name)); }
  int64_t integer(std::string_view name) const { return std::get<int64_t>(argument(name)); }
  bool flag(std::string_view name) const { return std::get<bool>(argument(name)); }
  const std::string& text(std::string_view name) const { return std::get<std::string>(argument(name)); }
  bool is_none(std::string_view name) const { return std::holds_alternative<None>(argument(name)); }
  std::optional<double> number(std::string_view name) const { return number_in(argument(name)); }
  /// None gives an empty list.
  IntList ints(std::string_view name) const {
    return is_none(name) ? IntList{} : std::get<IntList>(argument(name));
  }

 private:
  Schema schema_;
};

inline std::optional<Call> match(const Node& node, const Schema& schema) {
  return schema.lists(node.op) && schema.fits(node) ? std::optional(Call(node, schema)) : std::nullopt;
}

/// Wraps a negative axis. Nothing, if it is out of range.
std::optional<int> axis_in(int64_t axis, int64_t rank);

/// The shape of an elementwise result. Nothing, if the two do not broadcast.
std::optional<Shape> broadcast_shape(const Shape& a, const Shape& b);

}  // namespace neutrond
