#include "compiler/graph/graph.h"

namespace neutrond {

ValueId Graph::add_value(TensorType type) {
  values.push_back({.type = std::move(type)});
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::add_constant(Array data) {
  const ValueId id = add_value(TensorType::contiguous(data.dtype(), data.shape()));
  (*this)[id].constant = std::move(data);
  return id;
}

TensorList tensors_in(const std::vector<Argument>& arguments) {
  TensorList tensors;
  for (const Argument& argument : arguments) {
    for_each_tensor(argument, [&](ValueId tensor) { tensors.push_back(tensor); });
  }
  return tensors;
}

}  // namespace neutrond
