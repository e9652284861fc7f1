#include "compiler/cost/temp_pool.h"

#include <algorithm>

#include "compiler/payload/payload.h"

namespace neutrond::cost {
namespace {

constexpr int64_t kAlignment = 16;
constexpr int64_t kPointerBytes = 4;
constexpr int64_t kBufferOutputs = 3;  // Scratch, profile and debug follow the outputs in their table.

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

bool is_transposed_on_cpu(const Shape& shape, const Axes& dim_order, bool channels_last) {
  return channels_last && shape.size() >= 3 && shape[shape.size() - 3] != 1 &&
         std::ranges::is_sorted(dim_order);
}

int64_t buffer_bytes(int64_t size) { return round_up(size, kAlignment); }

int64_t runtime_bytes(int64_t inputs, int64_t outputs, int64_t transposition_bytes) {
  return buffer_bytes(kPointerBytes * inputs) + buffer_bytes(kPointerBytes * (outputs + kBufferOutputs)) +
         transposition_bytes;
}

int64_t runtime_bytes(const Graph& graph, const Node& call, const std::vector<bool>& channels_last) {
  const TensorList operands = operands_of(call);
  int64_t transposition = 0;
  for (size_t i = 0; i < operands.size(); ++i)
    transposition += transposition_of(graph.type(operands[i]), channels_last.at(i));
  return runtime_bytes(std::ssize(operands) - std::ssize(call.outputs), std::ssize(call.outputs),
                       transposition);
}

int64_t converter_bytes(const ConverterFacts& facts) {
  return buffer_bytes(facts.scratch_bytes) + buffer_bytes(facts.profile_bytes) +
         buffer_bytes(facts.debug_bytes) + buffer_bytes(facts.streaming_bytes);
}

int64_t unaligned_bytes(const ConverterFacts& facts) {
  return facts.scratch_bytes + facts.profile_bytes + facts.debug_bytes + facts.streaming_bytes;
}

std::optional<size_t> sorted_axis_argument(std::string_view op, std::string_view overload) {
  if (op == "aten::sort") return overload == "values_stable" ? 2 : 1;
  return op == "aten::topk" ? std::optional<size_t>(2) : std::nullopt;
}

int64_t sorting_bytes(const Shape& shape, int64_t axis) {
  constexpr int64_t kPairBytes = 16;  // An element and its int64 index.
  if (axis < 0) axis += std::ssize(shape);
  return kPairBytes * (axis >= 0 && axis < std::ssize(shape) ? shape[axis] : 1);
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
