#include <utility>

#include "compiler/npu/litert/model.h"

namespace neutrond::litert {
namespace {

/// A slice of the whole tensor, which LiteRT never does in place.
Model::Operator copy_of(Model& model, int source, const std::vector<int>& nodes) {
  const Model::Tensor tensor = model.tensors[source];
  const int begin = model.add_ints(Shape(tensor.shape.size()));
  const int size = model.add_ints(tensor.shape);
  const int output = model.add_tensor(tensor);
  return {.code = Code::slice,
          .inputs = {source, begin, size},
          .output = output,
          .nodes = nodes,
          .is_idle = true};
}

}  // namespace

void protect_from_in_place_operators(Model& model) {
  std::vector<int> readers(model.tensors.size());
  for (const Model::Operator& op : model.operators) {
    for (const int input : op.inputs) ++readers[input];
  }
  // A borrowed tensor may lie in another's bytes. An exposed one is a view of one that has other readers.
  std::vector<bool> is_borrowed(model.tensors.size());
  std::vector<bool> is_exposed(model.tensors.size());
  std::vector<Model::Operator> operators;
  operators.reserve(model.operators.size());
  for (Model::Operator& op : model.operators) {
    const int source = op.inputs[0];
    if (op.code == Code::reshape) {
      is_exposed[op.output] = is_exposed[source] || (is_borrowed[source] && readers[source] > 1);
    }
    is_borrowed[op.output] = op.code == Code::reshape || info_of(op.code).may_overwrite;
    for (int& input : op.inputs) {
      if (!info_of(op.code).may_overwrite || !is_exposed[input] || readers[input] > 1) continue;
      operators.push_back(copy_of(model, input, op.nodes));
      input = operators.back().output;
    }
    operators.push_back(std::move(op));
  }
  model.operators = std::move(operators);
}

}  // namespace neutrond::litert
