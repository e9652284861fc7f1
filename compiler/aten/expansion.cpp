#include "compiler/aten/expansion.h"

#include "common/base/error.h"

namespace neutrond::aten {

ValueId Expansion::value(Shape shape, std::optional<DType> dtype) {
  return graph_.add_value(
      TensorType::contiguous(dtype.value_or(graph_.type(node.outputs[0]).dtype), std::move(shape)));
}

void Expansion::call(std::string_view kernel, std::vector<Argument> arguments, TensorList outputs) {
  const size_t dot = kernel.find('.');
  nodes_.push_back(
      {.name = outputs[0] == node.outputs[0] ? node.name : fmt::format("{}.{}", node.name, ++steps_),
       .op = fmt::format("{}{}", kernel.contains("::") ? "" : "aten::", kernel.substr(0, dot)),
       .overload = std::string(kernel.substr(dot + 1)),
       .arguments = std::move(arguments),
       .outputs = std::move(outputs),
       .outputs_are_list = kernel.starts_with("split"),
       .source = node.source});
}

ValueId Expansion::step(std::string_view kernel, std::vector<Argument> arguments, Shape shape) {
  const ValueId result = value(std::move(shape));
  call(kernel, std::move(arguments), {result});
  return result;
}

ValueId Expansion::view(ValueId source, const Shape& shape) {
  return shape_of(source) == shape ? source : step("view_copy.out", {source, shape}, shape);
}

bool Expansion::finish(std::string_view kernel, std::vector<Argument> arguments) {
  call(kernel, std::move(arguments), node.outputs);
  return true;
}

bool Expansion::finish_reshaped(std::string_view kernel, std::vector<Argument> arguments, const Shape& shape,
                                TensorList other_outputs) {
  const ValueId computed = shape == result_shape() ? node.outputs[0] : value(shape);
  other_outputs.insert(other_outputs.begin(), computed);
  call(kernel, std::move(arguments), std::move(other_outputs));
  if (computed == node.outputs[0]) return true;
  finish_with_view(computed);
  // Reports and exclusions mean the node that does the work.
  std::swap(nodes_.end()[-1].name, nodes_.end()[-2].name);
  return true;
}

}  // namespace neutrond::aten
