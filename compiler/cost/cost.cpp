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
  const auto type = [&](size_t i) -> const TensorType& { return graph.type(tensor_at(node, i)); };
  const auto per_result = [&](int64_t terms) { return graph.type(node.outputs[0]).elements() * terms; };
  if (node.op == "aten::convolution" && has_signature(node, "TT____b__") && type(1).elements() > 0 &&
      type(1).rank() > 0) {
    const int64_t taps = type(1).elements() / type(1).shape[0];
    return flag_at(node, 6) ? type(0).elements() * taps : per_result(taps);
  }
  const bool is_addmm = node.op == "aten::addmm" && has_signature(node, "_TT__");
  const bool is_product = ((node.op == "aten::mm" || node.op == "aten::bmm") && has_signature(node, "TT")) ||
                          (node.op == "aten::linear" && has_signature(node, "TT_"));
  if (!is_addmm && !is_product) return 0;
  const TensorType& left = type(is_addmm ? 1 : 0);
  return left.elements() == 0 || left.rank() == 0 ? 0 : per_result(left.shape.back());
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
