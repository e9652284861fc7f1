#include "compiler/passes/evaluate.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "compiler/graph/arguments.h"
#include "compiler/graph/quantizers.h"

namespace neutrond::passes {
namespace {

using Numbers = std::vector<double>;

/// Doubles hold integers exactly only up to here.
constexpr double kLargestExactInteger = 0x1p53;

bool is_floating(DType dtype) { return dtype == DType::f32 || dtype == DType::f64; }

class Evaluator {
 public:
  Evaluator(const Graph& graph, const Node& node)
      : graph_(graph), node_(node), type_(graph.type(node.outputs[0])) {}

  std::optional<Numbers> run() const {
    if (is_quantize(node_)) return quantized();
    if (match(node_, "scalar_tensor(Scalar value)") || match(node_, "full(int[] size, Scalar value)"))
      return operand(node_.arguments.back());
    if (const auto call = match(node_, "full_like(Tensor self, Scalar value, any format)"))
      return operand(call->argument("value"));
    if (match(node_, "arange(Scalar end)")) return sequence(0, 1);
    if (const auto call = match(node_, "arange(Scalar start, Scalar end, Scalar step)"))
      return sequence(*call->number("start"), *call->number("step"));
    if (match(node_,
              "dim_order_ops::_to_dim_order_copy|_to_copy|expand_copy(Tensor self, any how, any format)")) {
      const bool truncates = !is_floating(type_.dtype) && type_.dtype != DType::boolean;
      return combine(0.0, [&](double x, double) { return truncates ? std::trunc(x) : x; });
    }
    if (const auto call = match(node_, "fmod(Tensor self, Operand other)"))
      return combine(call->argument("other"), [](double x, double y) { return std::fmod(x, y); });
    if (match(node_, "abs(Tensor self)")) return combine(0.0, [](double x, double) { return std::abs(x); });
    if (match(node_, "neg(Tensor self)")) return combine(-1.0, std::multiplies<>());
    if (const auto call = match(node_, "mul|div(Tensor self, Operand other)")) {
      return combine(call->argument("other"),
                     [&](double x, double y) { return node_.op == "aten::mul" ? x * y : x / y; });
    }
    if (const auto call = match(node_, "add|sub|rsub(Tensor self, Operand other, Scalar alpha)");
        call && call->number("alpha") == 1) {
      return combine(call->argument("other"), [&](double x, double y) {
        return node_.op == "aten::add" ? x + y : node_.op == "aten::sub" ? x - y : y - x;
      });
    }
    if (const auto call = match(node_, "clamp(Tensor self, Scalar? min, Scalar? max)")) {
      const double low = call->number("min").value_or(-INFINITY);
      const double high = call->number("max").value_or(INFINITY);
      return combine(0.0, [=](double x, double) { return std::min(std::max(x, low), high); });
    }
    return std::nullopt;
  }

 private:
  /// An argument, broadcast to the result's shape and converted as the kernel would convert it.
  std::optional<Numbers> operand(const Argument& argument) const {
    Numbers numbers;
    if (const std::optional<double> number = number_in(argument)) {
      numbers.assign(type_.elements(), *number);
    } else {
      const std::optional<Array>& constant = graph_[std::get<ValueId>(argument)].constant;
      if (!constant || !Array::is_numeric(constant->dtype())) return std::nullopt;
      if (broadcast_shape(constant->shape(), type_.shape) != type_.shape) return std::nullopt;
      numbers = constant->broadcast(type_.shape).numbers();
    }
    if (!std::ranges::all_of(numbers, [](double x) { return std::abs(x) < kLargestExactInteger; })) {
      return std::nullopt;
    }
    if (type_.dtype == DType::f32) {
      for (double& number : numbers) number = static_cast<float>(number);
    }
    return numbers;
  }

  template <typename Function>
  std::optional<Numbers> combine(const Argument& second, Function function) const {
    std::optional<Numbers> left = operand(node_.arguments[0]);
    const std::optional<Numbers> right = operand(second);
    if (!left || !right) return std::nullopt;
    std::ranges::transform(*left, *right, left->begin(), function);
    return left;
  }

  /// Kernels differ in how they round a fractional step.
  std::optional<Numbers> sequence(double start, double step) const {
    if (start != std::trunc(start) || step != std::trunc(step)) return std::nullopt;
    Numbers numbers(type_.elements());
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = start + step * static_cast<double>(i);
    return numbers;
  }

  std::optional<Numbers> quantized() const {
    const std::optional<QuantizedConstant> source = as_quantized_constant(graph_, node_);
    if (!source || source->values.dtype() != DType::f32) return std::nullopt;
    Numbers numbers = source->values.numbers();
    for (size_t i = 0; i < numbers.size(); ++i) {
      const size_t channel = source->channel_of(static_cast<int64_t>(i));
      const float steps = static_cast<float>(numbers[i]) * static_cast<float>(1 / source->scales[channel]);
      numbers[i] = std::clamp<double>(std::nearbyint(steps) + source->zero_points[channel],
                                      static_cast<double>(source->low), static_cast<double>(source->high));
    }
    return numbers;
  }

  const Graph& graph_;
  const Node& node_;
  const TensorType& type_;
};

}  // namespace

std::optional<Array> evaluate(const Graph& graph, const Node& node) {
  const TensorType& type = graph.type(node.outputs[0]);
  if (!Array::is_numeric(type.dtype)) return std::nullopt;
  const std::optional<Numbers> numbers = Evaluator(graph, node).run();
  if (!numbers) return std::nullopt;
  Array result = Array::from_numbers(type.dtype, type.shape, *numbers);
  if (is_floating(type.dtype)) return result;
  // An integer result that does not fit would wrap in the kernel.
  const bool is_exact =
      std::ranges::all_of(*numbers, [](double x) { return std::abs(x) < kLargestExactInteger; });
  return is_exact && result.numbers() == *numbers ? std::optional(result) : std::nullopt;
}

}  // namespace neutrond::passes
