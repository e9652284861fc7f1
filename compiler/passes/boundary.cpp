#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "common/base/error.h"
#include "compiler/graph/parameters.h"
#include "compiler/graph/quantizers.h"
#include "compiler/graph/uses.h"
#include "compiler/passes/copies.h"
#include "compiler/passes/passes.h"

namespace neutrond::passes {
namespace {

/// The tensor in an argument, if it has rank 4 and another order than channels-last.
ValueId* image_in(const Graph& graph, Argument& argument) {
  auto* id = std::get_if<ValueId>(&argument);
  if (!id || graph.type(*id).rank() != 4 || graph.type(*id).dim_order == channels_last_order(4))
    return nullptr;
  return id;
}

ValueId add_channels_last_twin(Graph& graph, ValueId id) {
  const TensorType type = graph.type(id);
  return graph.add_value({type.dtype, type.shape, channels_last_order(4)});
}

/// Makes `with` the graph's input or output in place of `port`.
void hand_over(Graph& graph, ValueId& port, ValueId with) {
  graph[with].caller_allocated |= std::exchange(graph[port].caller_allocated, false);
  port = with;
}

ValueId* float_tensor_in(const Graph& graph, Argument& argument) {
  auto* id = std::get_if<ValueId>(&argument);
  return id && graph.type(*id).dtype == DType::f32 ? id : nullptr;
}

/// Whether a user would expect int8 here, though only a float32 tensor can become that. Indices and masks
/// are plainly something else.
bool is_other_signal(const Graph& graph, const Argument& argument) {
  const auto* id = std::get_if<ValueId>(&argument);
  constexpr std::array kSignals{DType::u8, DType::i16, DType::u16, DType::f16, DType::bf16, DType::f64};
  return id && std::ranges::count(kSignals, graph.type(*id).dtype) > 0;
}

/// Whether two ports may become one tensor. It cannot lie in two of the caller's buffers.
bool may_merge(const Graph& graph, ValueId a, ValueId b) {
  return !graph[a].caller_allocated && !graph[b].caller_allocated;
}

bool is_chosen(std::span<const int> only, int position) {
  return only.empty() || std::ranges::find(only, position) != only.end();
}

}  // namespace

void make_inputs_channels_last(Graph& graph) {
  const Uses uses(graph);
  std::vector<Node> copies;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    ValueId* input = image_in(graph, graph.inputs[i]);
    // The caller expects to see what the program writes into such an input.
    if (!input || uses.is_mutable(*input)) continue;
    const ValueId twin = add_channels_last_twin(graph, *input);
    copies.push_back(copy_between(graph, fmt::format("input_{}_layout", i), twin, *input));
    hand_over(graph, *input, twin);
  }
  graph.nodes.insert(graph.nodes.begin(), std::make_move_iterator(copies.begin()),
                     std::make_move_iterator(copies.end()));
}

void make_outputs_channels_last(Graph& graph) {
  const Uses uses(graph);
  std::map<ValueId, ValueId> twins;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    ValueId* output = image_in(graph, graph.outputs[i]);
    const auto& feedback = graph.interface.feedback;
    if (!output || std::ranges::count(feedback, static_cast<int>(i), &Feedback::output) > 0) continue;
    if (const auto known = twins.find(*output); known != twins.end()) {
      *output = known->second;
      continue;
    }
    const ValueId twin = twins[*output] = add_channels_last_twin(graph, *output);
    graph.nodes.push_back(copy_between(graph, fmt::format("output_{}_layout", i), *output, twin));
    if (uses.producer(*output)) {
      hand_over(graph, *output, twin);
    } else {
      *output = twin;
    }
  }
}

std::vector<int> make_inputs_int8(Graph& graph, std::span<const int> only) {
  const Uses uses(graph);
  std::vector<int> unchanged;
  for (int i = 0; i < std::ssize(graph.inputs); ++i) {
    if (!is_chosen(only, i)) continue;
    if (is_other_signal(graph, graph.inputs[i])) unchanged.push_back(i);
    ValueId* input = float_tensor_in(graph, graph.inputs[i]);
    if (!input) continue;
    const std::span<const int> users = uses.users(*input);
    if (users.size() != 1 || uses.is_output(*input) || !as_quantize(graph, graph.nodes[users[0]])) {
      unchanged.push_back(i);
      continue;
    }
    Node& quantize = graph.nodes[users[0]];
    const ValueId stored = quantize.outputs[0];
    if (uses.is_mutable(stored) || (uses.is_output(stored) && !may_merge(graph, *input, stored))) {
      unchanged.push_back(i);
      continue;
    }
    hand_over(graph, *input, stored);
    // With a result that nobody reads, the node is dead.
    quantize.outputs[0] = graph.add_value(graph.type(*input));
  }
  remove_dead_nodes(graph);
  return unchanged;
}

std::vector<int> make_outputs_int8(Graph& graph, std::span<const int> only) {
  const Uses uses(graph);
  const std::vector<std::optional<Quantization>> parameters = infer_parameters(graph);
  std::set<ValueId> ports;
  for (const auto* side : {&graph.inputs, &graph.outputs}) {
    for (const ValueId id : tensors_in(*side)) ports.insert(id);
  }
  const auto int8_form_of = [&](ValueId output) -> std::optional<ValueId> {
    const std::optional<int> producer = uses.producer(output);
    const std::optional<Quantizer> dequantize =
        producer ? as_dequantize(graph, graph.nodes[*producer]) : std::nullopt;
    if (!dequantize || uses.is_mutable(output)) return std::nullopt;
    const ValueId stored = dequantize->source;
    if (uses.is_mutable(stored) || graph[stored].constant) return std::nullopt;
    // The report gives one scale for a tensor, and the caller will dequantize with that.
    if (parameters[index_of(stored)] != dequantize->parameters) return std::nullopt;
    return ports.insert(stored).second || may_merge(graph, output, stored) ? std::optional(stored)
                                                                           : std::nullopt;
  };

  std::vector<int> unchanged;
  std::map<ValueId, std::optional<ValueId>> forms;  // An output may be returned twice.
  for (int i = 0; i < std::ssize(graph.outputs); ++i) {
    if (!is_chosen(only, i)) continue;
    if (is_other_signal(graph, graph.outputs[i])) unchanged.push_back(i);
    ValueId* output = float_tensor_in(graph, graph.outputs[i]);
    if (!output) continue;
    const auto [form, is_new] = forms.try_emplace(*output);
    if (is_new) form->second = int8_form_of(*output);
    if (form->second) {
      hand_over(graph, *output, *form->second);
    } else {
      unchanged.push_back(i);
    }
  }
  remove_dead_nodes(graph);
  return unchanged;
}

}  // namespace neutrond::passes
