#include "neutrond/v1/graph.pb.h"
#include "tests/fuzz/targets.h"

namespace neutrond::fuzz {
namespace {

using Message = v1::EdgeGraph;

template <typename Field, typename Items>
void assign(Field* field, const Items& items) {
  for (const auto& item : items) field->Add(static_cast<typename Field::value_type>(item));
}

void set(Message::Argument&, None) {}
void set(Message::Argument& out, bool flag) { out.set_boolean(flag); }
void set(Message::Argument& out, int64_t number) { out.set_integer(number); }
void set(Message::Argument& out, double number) { out.set_real(number); }
void set(Message::Argument& out, const std::string& text) { out.set_text(text); }
void set(Message::Argument& out, ValueId id) { out.set_tensor(index_of(id)); }
void set(Message::Argument& out, const IntList& list) {
  assign(out.mutable_integers()->mutable_items(), list);
}
void set(Message::Argument& out, const DoubleList& list) {
  assign(out.mutable_reals()->mutable_items(), list);
}
void set(Message::Argument& out, const BoolList& list) {
  assign(out.mutable_booleans()->mutable_items(), list);
}
void set(Message::Argument& out, const TensorList& list) {
  assign(out.mutable_tensors()->mutable_items(), list);
}
void set(Message::Argument& out, const OptionalTensorList& list) {
  Message::Integers& items = *out.mutable_optional_tensors();
  for (const auto& item : list) items.add_items(item ? static_cast<int64_t>(*item) : -1);
}

void add_arguments(google::protobuf::RepeatedPtrField<Message::Argument>* out,
                   const std::vector<Argument>& all) {
  for (const Argument& argument : all)
    std::visit([&](const auto& held) { set(*out->Add(), held); }, argument);
}

uint32_t add_buffer(Message& message, const Bytes& data) {
  message.add_buffers(std::string(data.view()));
  return message.buffers_size() - 1;
}

void add_value(Message& message, Message::Value& out, const Value& value) {
  out.set_scalar_type(static_cast<int32_t>(value.type.dtype));
  assign(out.mutable_shape(), value.type.shape);
  if (!value.type.is_contiguous()) assign(out.mutable_dim_order(), value.type.dim_order);
  out.set_is_state(value.is_state);
  out.set_qualified_name(value.qualified_name);
  const std::optional<Array>& data = value.constant ? value.constant : value.initial_state;
  if (data && data->shape() == value.type.shape) {
    out.set_buffer(add_buffer(message, data->bytes_in(value.type.dim_order)));
  }
}

void add_node(Message& message, Message::Node& out, const Node& node) {
  out.set_name(node.name);
  add_arguments(out.mutable_arguments(), node.arguments);
  assign(out.mutable_outputs(), node.outputs);
  if (node.overwrites) out.set_overwrites(index_of(*node.overwrites));
  if (!node.delegate) {
    out.mutable_kernel()->set_op(node.op);
    out.mutable_kernel()->set_overload(node.overload);
    out.mutable_kernel()->set_outputs_are_list(node.outputs_are_list);
    return;
  }
  Message::Delegate& delegate = *out.mutable_delegate();
  delegate.set_backend(node.delegate->backend);
  delegate.set_buffer(add_buffer(message, node.delegate->payload));
  assign(delegate.mutable_scratch_bytes(), node.delegate->scratch_bytes);
  for (const CompileSpec& spec : node.delegate->compile_specs) {
    Message::CompileSpec& added = *delegate.add_compile_specs();
    added.set_key(spec.key);
    added.set_value(spec.value);
  }
}

}  // namespace

Result<Bytes> write_edge_graph(const Program& program) {
  Message message;
  message.set_version(1);
  for (const Graph& graph : program.methods) {
    Message::Method& method = *message.add_methods();
    method.set_name(graph.name);
    for (const Value& value : graph.values) add_value(message, *method.add_values(), value);
    for (const Node& node : graph.nodes) add_node(message, *method.add_nodes(), node);
    add_arguments(method.mutable_inputs(), graph.inputs);
    add_arguments(method.mutable_outputs(), graph.outputs);
  }
  for (const NamedData& data : program.named_data) {
    Message::NamedData& added = *message.add_named_data();
    added.set_key(data.key);
    added.set_buffer(add_buffer(message, data.data));
  }
  return Bytes(message.SerializeAsString());
}

}  // namespace neutrond::fuzz
