#include "compiler/cpu/substitution.h"

namespace neutrond::cpu {

ValueId Substitution::compute(std::string_view kernel, std::vector<Argument> arguments, Shape shape,
                              std::optional<DType> dtype) {
  const ValueId result = value(std::move(shape), dtype ? *dtype : dtype_of(tensors_in(arguments).front()));
  call(kernel, std::move(arguments), {result});
  return result;
}

ValueId Substitution::each(std::string_view kernel, std::vector<Argument> arguments,
                           std::optional<DType> dtype) {
  Shape shape;
  for (const ValueId id : tensors_in(arguments)) shape = broadcast_shape(shape, shape_of(id)).value_or(shape);
  return compute(kernel, std::move(arguments), std::move(shape), dtype);
}

ValueId Substitution::same(ValueId a, ValueId b) {
  const ValueId equal = test("eq.Tensor_out", {a, b});
  if (!is_floating(dtype_of(a))) return equal;
  const ValueId neither = test("logical_and.out", {test("isnan.out", {a}), test("isnan.out", {b})});
  return test("logical_or.out", {equal, neither});
}

ValueId Substitution::reshape(ValueId source, const Shape& shape) {
  return shape_of(source) == shape ? source : compute("view_copy.out", {source, shape}, shape);
}

ValueId Substitution::cast(ValueId source, DType dtype) {
  if (dtype_of(source) == dtype) return source;
  const Axes order = identity_order(shape_of(source).size());
  return each("dim_order_ops::_to_dim_order_copy.out", {source, false, IntList(order.begin(), order.end())},
              dtype);
}

ValueId Substitution::slice(ValueId source, int axis, int64_t start, int64_t end) {
  Shape shape = shape_of(source);
  if (std::exchange(shape[axis], end - start) == end - start) return source;
  return compute("slice_copy.Tensor_out", {source, int64_t{axis}, start, end, int64_t{1}}, shape);
}

ValueId Substitution::pick(ValueId source, int axis, const std::vector<int64_t>& positions) {
  Shape shape = shape_of(source);
  const int64_t size = std::exchange(shape[axis], std::ssize(positions));
  bool takes_all = size == shape[axis];
  for (int64_t i = 0; i < size && takes_all; ++i) takes_all = positions[i] == i;
  if (takes_all) return source;
  const ValueId list = graph_.add_constant(Array::of(DType::i64, {shape[axis]}, positions));
  return compute("index_select.out", {source, int64_t{axis}, list}, shape);
}

ValueId Substitution::count_up(const Shape& shape) {
  const int64_t count = element_count(shape);
  return reshape(compute("arange.start_out", {int64_t{0}, count, int64_t{1}}, {count}, DType::i64), shape);
}

ValueId Substitution::constant(double value, DType dtype) {
  return graph_.add_constant(Array::from_numbers(dtype, {}, std::span(&value, 1)));
}

bool Substitution::give(ValueId source, size_t output) {
  const ValueId result = node.outputs[output];
  if (type_of(source).elements() != type_of(result).elements()) return false;
  call("view_copy.out", {cast(source, dtype_of(result)), shape_of(result)}, {result});
  return true;
}

bool Substitution::repeat_with(std::vector<Argument> arguments) {
  call(node.op + "." + node.overload, std::move(arguments), node.outputs);
  return true;
}

}  // namespace neutrond::cpu
