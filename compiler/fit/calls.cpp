#include "compiler/fit/calls.h"

#include <map>
#include <ranges>
#include <set>
#include <unordered_map>

namespace neutrond::fit {
namespace {

using litert::Model;

/// Some operators of a model. Its ports name the model's tensors.
struct Part {
  std::vector<const Model::Operator*> operators;
  std::vector<Model::Port> inputs;
  std::vector<Model::Port> outputs;
};

/// Tensors are numbered as they are met, so that parts that do the same give equal bytes.
Model extract(const Model& whole, const Part& part) {
  // Each band has its own copy of a list of sizes. Weights are views of the same memory.
  constexpr int64_t kMostBytesCompared = 256;
  using Key = std::tuple<std::vector<int64_t>, Shape, DType, int32_t, int, std::vector<float>>;
  Model model;
  std::map<Key, int> constants;
  std::unordered_map<int, int> variables;
  const auto copy_of = [&](int index) {
    const Model::Tensor& tensor = whole.tensors[index];
    const int next = static_cast<int>(model.tensors.size());
    int copy = 0;
    if (const std::optional<Array>& data = tensor.data) {
      std::vector<int64_t> content;
      if (data->byte_size() > kMostBytesCompared) {
        content = data->identity();
      } else {
        content.resize(data->byte_size() / sizeof(int64_t) + 1);
        data->copy_to(reinterpret_cast<uint8_t*>(content.data()));
      }
      Key key{std::move(content), tensor.shape,        data->dtype(),
              tensor.zero_point,  tensor.channel_axis, tensor.scales};
      copy = constants.try_emplace(std::move(key), next).first->second;
    } else {
      copy = variables.try_emplace(index, next).first->second;
    }
    return copy == next ? model.add_tensor(tensor) : copy;
  };
  const auto copy_ports = [&](std::vector<Model::Port> ports, std::string_view side) {
    for (size_t i = 0; i < ports.size(); ++i) {
      ports[i].tensor = copy_of(ports[i].tensor);
      model.tensors[ports[i].tensor].name = fmt::format("{}_{}", side, i);
    }
    return ports;
  };
  model.inputs = copy_ports(part.inputs, "input");
  for (const Model::Operator* original : part.operators) {
    Model::Operator& op = model.operators.emplace_back(*original);
    for (int& input : op.inputs) input = copy_of(input);
    op.output = copy_of(op.output);
  }
  model.outputs = copy_ports(part.outputs, "output");
  return model;
}

/// A call of nothing but views joins a neighbour, since the converter refuses it.
std::vector<Part> group_by_call(const Model& model) {
  // A view that two steps share was written for the first, which may be in the later call.
  std::vector<int> needed_in(model.tensors.size(), INT32_MAX);
  std::map<int, std::vector<const Model::Operator*>> calls;
  for (const Model::Operator& op : model.operators | std::views::reverse) {
    const int call = std::min(op.call, needed_in[op.output]);
    for (const int input : op.inputs) needed_in[input] = std::min(needed_in[input], call);
    calls[call].push_back(&op);
  }
  std::vector<Part> parts;
  std::vector<const Model::Operator*> waiting;
  for (const auto& operators : calls | std::views::values) {
    waiting.insert(waiting.end(), operators.rbegin(), operators.rend());
    if (!std::ranges::all_of(operators, &Model::Operator::is_idle))
      parts.push_back({std::exchange(waiting, {})});
  }
  if (parts.empty()) parts.emplace_back();
  std::ranges::copy(waiting, std::back_inserter(parts.back().operators));
  return parts;
}

/// A tensor between two parts is a port as it lies, without the channels-last flag.
void find_ports(const Model& model, std::vector<Part>& parts) {
  std::vector<Model::Port> ports(model.tensors.size());
  std::vector<bool> leaves(model.tensors.size());
  for (int index = 0; index < std::ssize(ports); ++index) ports[index].tensor = index;
  for (const Model::Port& port : model.inputs) ports[port.tensor] = port;
  for (const Model::Port& port : model.outputs) {
    ports[port.tensor] = port;
    leaves[port.tensor] = true;
  }
  for (Part& part : parts) {
    std::set<int> at_hand;
    for (const Model::Operator* op : part.operators) {
      for (const int input : op->inputs) {
        if (model.tensors[input].data || !at_hand.insert(input).second) continue;
        part.inputs.push_back(ports[input]);
        leaves[input] = true;
      }
      at_hand.insert(op->output);
    }
  }
  for (Part& part : parts) {
    for (const Model::Operator* op : part.operators) {
      if (leaves[op->output]) part.outputs.push_back(ports[op->output]);
    }
  }
}

std::vector<Part> parts_of(const Model& model, int64_t max_ports) {
  std::vector<Part> parts = group_by_call(model);
  find_ports(model, parts);
  const auto fits = [&](const Part& part) {
    return std::max(std::ssize(part.inputs), std::ssize(part.outputs)) <= max_ports;
  };
  return parts.size() > 1 && std::ranges::all_of(parts, fits) ? parts : std::vector<Part>();
}

void add_calls(const Node& call, const Model& model, const std::vector<Part>& parts,
               partition::Placed& placed) {
  std::map<int, ValueId> values;
  for (size_t i = 0; i < model.inputs.size(); ++i)
    values[model.inputs[i].tensor] = std::get<ValueId>(call.arguments[i]);
  for (size_t i = 0; i < model.outputs.size(); ++i) values[model.outputs[i].tensor] = call.outputs[i];
  for (const Part& part : parts) {
    Node node{.name = call.name, .delegate = call.delegate};
    for (const Model::Port& port : part.inputs) node.arguments.emplace_back(values.at(port.tensor));
    for (const Model::Port& port : part.outputs) {
      const auto [value, is_new] = values.try_emplace(port.tensor);
      if (is_new)
        value->second =
            placed.graph.add_value(TensorType::contiguous(DType::i8, model.tensors[port.tensor].shape));
      node.outputs.push_back(value->second);
    }
    placed.graph.nodes.push_back(std::move(node));
    placed.models.push_back(extract(model, part));
  }
}

}  // namespace

Model with_shared_constants(const Model& model) {
  Part all{.inputs = model.inputs, .outputs = model.outputs};
  for (const Model::Operator& op : model.operators) all.operators.push_back(&op);
  return extract(model, all);
}

void separate_calls(partition::Placed& placed, int64_t max_ports) {
  placed.networks.clear();
  std::vector<Model> models = std::exchange(placed.models, {});
  std::vector<int> first_parts;
  for (Node& node : std::exchange(placed.graph.nodes, {})) {
    if (partition::is_partition(node)) {
      Model& model = models[first_parts.size()];
      first_parts.push_back(static_cast<int>(placed.models.size()));
      if (const std::vector<Part> parts = parts_of(model, max_ports); !parts.empty()) {
        add_calls(node, model, parts, placed);
        continue;
      }
      placed.models.push_back(std::move(model));
    }
    placed.graph.nodes.push_back(std::move(node));
  }

  // A node now belongs to the last call that works on it.
  for (partition::Verdict& verdict : placed.verdicts) {
    if (verdict.partition) verdict.partition = first_parts[*verdict.partition];
  }
  for (int number = 0; number < std::ssize(placed.models); ++number) {
    for (const Model::Operator& op : placed.models[number].operators) {
      for (const int index : op.nodes) {
        if (placed.verdicts[index].partition) placed.verdicts[index].partition = number;
      }
    }
  }
}

}  // namespace neutrond::fit
