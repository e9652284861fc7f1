#include "compiler/npu/litert/model.h"

#include <algorithm>
#include <set>

namespace neutrond::litert {

bool is_channels_last_port(const Shape& shape, const Axes& order) {
  return shape.size() == 4 && shape[1] != 1 && order == channels_last_order(4);
}

int Model::add_tensor(Tensor tensor) {
  if (tensor.data) tensor.shape = tensor.data->shape();
  tensor.name = "t" + std::to_string(tensors.size());
  tensors.push_back(std::move(tensor));
  return static_cast<int>(tensors.size() - 1);
}

int Model::add_ints(const Shape& numbers, Shape shape) {
  return add_tensor({.data = Array::of(DType::i32, std::move(shape),
                                       std::vector<int32_t>(numbers.begin(), numbers.end()))});
}

bool Model::computes() const { return !std::ranges::all_of(operators, &Operator::is_idle); }

int64_t Model::weight_bytes() const {
  std::set<std::vector<int64_t>> seen;
  int64_t bytes = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.data && seen.insert(tensor.data->identity()).second) bytes += tensor.data->byte_size();
  }
  return bytes;
}

int64_t Model::cpu_transposed_bytes() const {
  int64_t bytes = 0;
  for (const auto* ports : {&inputs, &outputs}) {
    for (const Port& port : *ports)
      bytes += port.cpu_transposes ? element_count(tensors[port.tensor].shape) : 0;
  }
  return bytes;
}

int64_t Model::transposed_bytes() const {
  int64_t bytes = cpu_transposed_bytes();
  for (const Operator& op : operators) {
    if (op.code == Code::transpose) bytes += element_count(tensors[op.output].shape);
  }
  return bytes;
}

}  // namespace neutrond::litert
