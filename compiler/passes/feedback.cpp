#include <algorithm>
#include <set>

#include "common/base/error.h"
#include "compiler/graph/parameters.h"
#include "compiler/passes/copies.h"
#include "compiler/passes/passes.h"

namespace neutrond::passes {
namespace {

ValueId tensor_at(const std::vector<Argument>& ports, int position) {
  return std::get<ValueId>(ports[position]);
}

void return_a_copy(Graph& graph, int position, const Axes& order, std::string_view purpose) {
  const ValueId original = tensor_at(graph.outputs, position);
  const TensorType type = graph.type(original);
  const ValueId copy = graph.add_value({type.dtype, type.shape, order});
  graph[copy].caller_allocated = graph[original].caller_allocated;
  graph.nodes.push_back(copy_between(graph, fmt::format("output_{}_{}", position, purpose), original, copy));
  graph.outputs[position] = copy;
}

}  // namespace

void lay_out_state_alike(Graph& graph) {
  for (const auto [input, output] : graph.interface.feedback) {
    const Axes wanted = graph.type(tensor_at(graph.inputs, input)).dim_order;
    if (graph.type(tensor_at(graph.outputs, output)).dim_order != wanted)
      return_a_copy(graph, output, wanted, "layout");
  }
}

bool make_state_int8(Graph& graph) {
  std::vector<int> inputs;
  std::vector<int> outputs;
  for (const auto [input, output] : graph.interface.feedback) {
    if (graph.type(tensor_at(graph.inputs, input)).dtype != DType::f32) continue;
    inputs.push_back(input);
    outputs.push_back(output);
  }
  if (inputs.empty()) return true;

  const std::vector<std::optional<Quantization>> parameters = infer_parameters(graph);
  Graph changed = graph;
  if (!make_outputs_int8(changed, outputs).empty() || !make_inputs_int8(changed, inputs).empty())
    return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (parameters[index_of(tensor_at(changed.inputs, inputs[i]))] !=
        parameters[index_of(tensor_at(changed.outputs, outputs[i]))]) {
      return false;
    }
  }
  graph = std::move(changed);
  return true;
}

void keep_state_apart(Graph& graph) {
  const TensorList inputs = tensors_in(graph.inputs);
  const std::set<ValueId> all_inputs(inputs.begin(), inputs.end());
  std::set<ValueId> state_inputs;
  std::set<int> state_outputs;
  for (const auto [input, output] : graph.interface.feedback) {
    state_inputs.insert(tensor_at(graph.inputs, input));
    state_outputs.insert(output);
  }
  for (int i = 0; i < std::ssize(graph.outputs); ++i) {
    const auto* id = std::get_if<ValueId>(&graph.outputs[i]);
    if (id && (state_outputs.contains(i) ? all_inputs : state_inputs).contains(*id))
      return_a_copy(graph, i, Axes(graph.type(*id).dim_order), "copy");
  }
}

}  // namespace neutrond::passes
