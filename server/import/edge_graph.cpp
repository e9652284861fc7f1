#include "server/import/edge_graph.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/aten/decompose.h"
#include "compiler/graph/text/verifier.h"
#include "server/import/accuracy.h"
#include "server/import/wire.h"

namespace neutrond {
namespace {

using Message = v1::EdgeGraph;
using SourceStack = std::shared_ptr<const std::vector<SourceFrame>>;

constexpr uint32_t kFormatVersion = 1;
// Ends an ATen operator's name until it is decomposed. The verifier would take `relu_` for a kernel that
// overwrites its operand.
constexpr char kAtenMark = '?';

/// An index beyond ValueId's range stays invalid, for the verifier to report.
ValueId value_at(int64_t index) { return static_cast<ValueId>(std::clamp<int64_t>(index, -1, INT32_MAX)); }

template <typename List, typename Items>
List copy_of(const Items& items) {
  return List(items.begin(), items.end());
}

Argument import_argument(const Message::Argument& argument) {
  switch (argument.kind_case()) {
    case Message::Argument::kTensor: return value_at(argument.tensor());
    case Message::Argument::kInteger: return int64_t{argument.integer()};
    case Message::Argument::kReal: return argument.real();
    case Message::Argument::kBoolean: return argument.boolean();
    case Message::Argument::kText: return argument.text();
    case Message::Argument::kIntegers: return copy_of<IntList>(argument.integers().items());
    case Message::Argument::kReals: return copy_of<DoubleList>(argument.reals().items());
    case Message::Argument::kBooleans: return copy_of<BoolList>(argument.booleans().items());
    case Message::Argument::kTensors: {
      TensorList list;
      for (const int64_t index : argument.tensors().items()) list.push_back(value_at(index));
      return list;
    }
    case Message::Argument::kOptionalTensors: {
      OptionalTensorList list;
      for (const int64_t index : argument.optional_tensors().items()) {
        list.push_back(index == -1 ? std::nullopt : std::optional(value_at(index)));
      }
      return list;
    }
    case Message::Argument::KIND_NOT_SET: break;
  }
  return None{};
}

std::vector<Argument> import_arguments(
    const google::protobuf::RepeatedPtrField<Message::Argument>& arguments) {
  std::vector<Argument> imported;
  imported.reserve(arguments.size());
  for (const auto& argument : arguments) imported.push_back(import_argument(argument));
  return imported;
}

SourceStack import_stack(const Message::Stack& stack) {
  std::vector<SourceFrame> frames;
  for (const auto& frame : stack.frames()) {
    frames.push_back({frame.file(), frame.line(), frame.function(), frame.text()});
  }
  return std::make_shared<const std::vector<SourceFrame>>(std::move(frames));
}

/// Says where in the message an error lies.
Error located(Error error, std::string_view place) {
  error.message = fmt::format("{}: {}", place, error.message);
  return error;
}

class EdgeGraphImporter {
 public:
  EdgeGraphImporter(const ParsedEdgeGraph& parsed, const GraphLimits& limits)
      : message_(parsed.structure), buffers_(parsed.buffers), limits_(limits) {
    for (const auto& stack : message_.stacks()) stacks_.push_back(import_stack(stack));
  }

  Result<Program> import_program() const {
    Program program;
    for (const auto& method : message_.methods()) {
      auto graph = import_method(method);
      if (!graph)
        return std::unexpected(located(graph.error(), "In the EdgeGraph's method " + method.name()));
      program.methods.push_back(*std::move(graph));
      if (method.has_accuracy()) {
        program.named_data.push_back(
            {std::string(kAccuracyKeyPrefix) + method.name(), Bytes(method.accuracy().SerializeAsString())});
      }
    }
    for (const auto& named : message_.named_data()) {
      ASSIGN_OR_RETURN(Bytes data, buffer(named.buffer()));
      program.named_data.push_back({named.key(), std::move(data)});
    }
    return program;
  }

 private:
  Result<Bytes> buffer(uint32_t index) const {
    if (index < buffers_.size()) return buffers_[index];
    return fail(ErrorCode::invalid_model, "There is no buffer {}: the EdgeGraph has {}.", index,
                buffers_.size());
  }

  Result<Graph> import_method(const Message::Method& method) const {
    Graph graph{.name = method.name(),
                .inputs = import_arguments(method.inputs()),
                .outputs = import_arguments(method.outputs()),
                .input_spec = method.input_spec(),
                .output_spec = method.output_spec()};
    for (const auto& entry : method.values()) {
      auto value = import_value(entry);
      if (!value)
        return std::unexpected(located(value.error(), fmt::format("value {}", graph.values.size())));
      graph.values.push_back(*std::move(value));
    }
    std::unordered_set<std::string_view> names;
    for (const auto& entry : method.nodes()) {
      if (entry.name().empty() || !names.insert(entry.name()).second) {
        return fail(ErrorCode::invalid_model, "node {} needs a name of its own, but has \"{}\".",
                    graph.nodes.size(), entry.name());
      }
      auto node = import_node(entry);
      if (!node) {
        node.error().node = entry.name();
        return std::unexpected(located(node.error(), "node " + entry.name()));
      }
      graph.nodes.push_back(*std::move(node));
    }
    return graph;
  }

  Result<Value> import_value(const Message::Value& entry) const {
    const auto dtype = dtype_from_code(entry.scalar_type());
    if (!dtype) return fail(ErrorCode::unsupported_model, "Scalar type {} is unknown.", entry.scalar_type());
    Value value{.type = TensorType::contiguous(*dtype, copy_of<Shape>(entry.shape())),
                .is_state = entry.is_state(),
                .qualified_name = entry.qualified_name()};
    if (!entry.dim_order().empty()) value.type.dim_order = copy_of<Axes>(entry.dim_order());
    RETURN_IF_ERROR(verify(value.type, limits_));
    if (!entry.has_buffer()) return value;

    ASSIGN_OR_RETURN(Bytes data, buffer(entry.buffer()));
    if (data.size() != value.type.bytes()) {
      return fail(ErrorCode::invalid_model, "A tensor of {}{} takes {} bytes, but buffer {} has {}.",
                  name_of(*dtype), to_text(value.type.shape), value.type.bytes(), entry.buffer(),
                  data.size());
    }
    (value.is_state ? value.initial_state : value.constant).emplace(value.type, std::move(data));
    return value;
  }

  Result<Node> import_node(const Message::Node& entry) const {
    Node node{.name = entry.name(),
              .op = entry.kernel().op(),
              .overload = entry.kernel().overload(),
              .arguments = import_arguments(entry.arguments()),
              .outputs_are_list = entry.kernel().outputs_are_list()};
    for (const uint32_t output : entry.outputs()) node.outputs.push_back(value_at(output));
    if (entry.has_overwrites()) node.overwrites = value_at(entry.overwrites());
    if (entry.has_delegate()) {
      ASSIGN_OR_RETURN(node.delegate, import_delegate(entry.delegate()));
    } else if (node.op.empty()) {
      return fail(ErrorCode::invalid_model, "It calls neither a kernel nor a delegate.");
    } else if (entry.kernel().is_aten()) {
      node.op += kAtenMark;
    }
    if (entry.has_stack()) {
      if (entry.stack() >= stacks_.size()) {
        return fail(ErrorCode::invalid_model, "There is no stack {}: the EdgeGraph has {}.", entry.stack(),
                    stacks_.size());
      }
      node.source = stacks_[entry.stack()];
    }
    return node;
  }

  Result<std::shared_ptr<const Delegate>> import_delegate(const Message::Delegate& entry) const {
    Delegate delegate{.backend = entry.backend(),
                      .scratch_bytes = copy_of<std::vector<int64_t>>(entry.scratch_bytes())};
    ASSIGN_OR_RETURN(delegate.payload, buffer(entry.buffer()));
    for (const auto& spec : entry.compile_specs())
      delegate.compile_specs.push_back({spec.key(), spec.value()});
    return std::make_shared<const Delegate>(std::move(delegate));
  }

  const Message& message_;
  const std::vector<Bytes>& buffers_;
  const GraphLimits& limits_;
  std::vector<SourceStack> stacks_;
};

Result<> decompose_aten_nodes(const Message& message, const GraphLimits& limits, Program& program) {
  bool changed = false;
  for (int i = 0; i < message.methods_size(); ++i) {
    std::vector<bool> is_aten;
    for (const auto& node : message.methods(i).nodes()) {
      if (node.kernel().is_aten()) program.methods[i].nodes[is_aten.size()].op.pop_back();
      is_aten.push_back(node.kernel().is_aten());
      changed |= is_aten.back();
    }
    RETURN_IF_ERROR(aten::decompose(program.methods[i], is_aten));
  }
  return changed ? verify(program, limits) : Result<>();
}

}  // namespace

Result<Program> import_edge_graph(const Bytes& message, const GraphLimits& limits) {
  ASSIGN_OR_RETURN(const ParsedEdgeGraph parsed, parse_edge_graph(message, limits));
  const uint32_t version = parsed.structure.version();
  if (version == 0) {
    return fail(ErrorCode::invalid_model,
                "The input is empty, or an EdgeGraph with no version. Set it to {}.", kFormatVersion);
  }
  if (version > kFormatVersion) {
    return fail(ErrorCode::unsupported_model,
                "The EdgeGraph has version {}, but this server reads up to version {}. Upgrade the server.",
                version, kFormatVersion);
  }
  ASSIGN_OR_RETURN(Program program, EdgeGraphImporter(parsed, limits).import_program());
  RETURN_IF_ERROR(verify(program, limits));
  RETURN_IF_ERROR(decompose_aten_nodes(parsed.structure, limits, program));
  return program;
}

}  // namespace neutrond
