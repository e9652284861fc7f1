#include "compiler/cost/cost.h"

#include "common/formats/payload/payload.h"
#include "common/formats/payload/temp_pool.h"
#include "compiler/graph/arguments.h"

namespace neutrond::cost {
namespace {

using namespace temp_pool;

int64_t transposition_of(const TensorType& type, bool channels_last) {
  return is_transposed_on_cpu(type.shape, type.dim_order, channels_last) ? buffer_bytes(type.bytes()) : 0;
}

TensorList operands_of(const Node& call) {
  TensorList operands = tensors_in(call.arguments);
  operands.insert(operands.end(), call.outputs.begin(), call.outputs.end());
  return operands;
}

int64_t kernel_bytes(const Graph& graph, const Node& node) {
  const std::optional<size_t> position = sorted_axis_argument(node.op, node.overload);
  if (!position || *position >= node.arguments.size()) return 0;
  const auto* operand = std::get_if<ValueId>(node.arguments.data());
  const auto* axis = std::get_if<int64_t>(&node.arguments[*position]);
  return operand && axis ? sorting_bytes(graph.type(*operand).shape, *axis) : 0;
}

}  // namespace

int64_t multiply_accumulates(const Graph& graph, const Node& node) {
  const auto per_result = [&](int64_t terms) { return graph.type(node.outputs[0]).elements() * terms; };
  if (const auto call = match(node, kConvolution)) {
    const TensorType& weights = graph.type(call->tensor("weight"));
    const int64_t taps =
        weights.elements() == 0 || weights.rank() == 0 ? 0 : weights.elements() / weights.shape[0];
    return call->flag("transposed") ? graph.type(call->input()).elements() * taps : per_result(taps);
  }
  static constexpr Schema kProducts[] = {"addmm(any bias, Tensor left, Tensor right, any beta, any alpha)",
                                         "mm|bmm(Tensor left, Tensor right)",
                                         "linear(Tensor left, Tensor right, any bias)"};
  for (const Schema& schema : kProducts) {
    const auto call = match(node, schema);
    const TensorType* left = call ? &graph.type(call->tensor("left")) : nullptr;
    if (left && left->elements() > 0 && left->rank() > 0) return per_result(left->shape.back());
  }
  return 0;
}

int64_t call_bytes(const Graph& graph, const Node& call, const std::vector<bool>& channels_last) {
  const TensorList operands = operands_of(call);
  int64_t transposition = 0;
  for (size_t i = 0; i < operands.size(); ++i)
    transposition += transposition_of(graph.type(operands[i]), channels_last.at(i));
  return runtime_bytes(std::ssize(operands) - std::ssize(call.outputs), std::ssize(call.outputs),
                       transposition);
}

int64_t node_bytes(const Graph& graph, const Node& node) {
  if (!node.delegate) return kernel_bytes(graph, node);
  if (node.delegate->backend != kNeutronBackend) return 0;
  const Result<Payload> payload = read_payload(node.delegate->payload);
  if (!payload || !payload->facts) return 0;  // The runtime would not load it.

  const PayloadHeader& header = payload->header;
  const TensorList operands = operands_of(node);
  int64_t transposition = 0;
  for (const auto& [ports, first] :
       {std::pair{&header.inputs, 0}, {&header.outputs, header.input_arguments}}) {
    for (const auto& [position, channels_last] : *ports) {
      if (first + position < std::ssize(operands))
        transposition += transposition_of(graph.type(operands[first + position]), channels_last);
    }
  }
  return runtime_bytes(std::ssize(header.inputs), std::ssize(header.outputs), transposition) +
         converter_bytes(*payload->facts);
}

}  // namespace neutrond::cost
