#include "client/inspect/inspect.h"

#include "client/inspect/readers.h"
#include "common/formats/payload/neutron_graph.h"
#include "common/formats/payload/payload.h"
#include "common/formats/payload/temp_pool.h"

namespace neutrond::inspect {
namespace {

// One tensor can be listed any number of times, so only a bounded part of it is copied.
constexpr size_t kMaxNameBytes = 1024;
constexpr size_t kMaxShownRank = 16;

Tensor tensor_of(const LiteRtFile& model, int index) {
  const LiteRtFile::Tensor& tensor = model.tensors[index];
  const auto shape = std::span(tensor.shape).first(std::min(tensor.shape.size(), kMaxShownRank));
  return {.name = tensor.name.substr(0, kMaxNameBytes),
          .type = tensor.type,
          .shape = {shape.begin(), shape.end()},
          .quantization = tensor.quantization};
}

std::string target_in(std::string_view description) {
  constexpr std::string_view kLabel = "\nTarget: ";
  const size_t label = description.rfind(kLabel);
  if (label == std::string_view::npos) return {};
  const std::string_view rest = description.substr(label + kLabel.size());
  return std::string(rest.substr(0, rest.find_first_of(" \r\n")));
}

Result<Inspection> inspect_litert_model(const Bytes& file) {
  ASSIGN_OR_RETURN(const LiteRtFile model, read_litert_file(file));
  ASSIGN_OR_RETURN(const std::vector<NeutronGraph> graphs, read_neutron_graphs(model));
  Inspection result{.kind = FileKind::litert_model, .target = target_in(model.description)};
  Method& method = result.methods.emplace_back(Method{.name = "main"});
  for (const int index : model.inputs) method.inputs.push_back(tensor_of(model, index));
  for (const int index : model.outputs) method.outputs.push_back(tensor_of(model, index));
  for (const NeutronGraph& graph : graphs) {
    Partition& partition =
        result.partitions.emplace_back(Partition{.method = method.name, .facts = graph.facts});
    for (const int index : graph.inputs) partition.inputs.push_back({tensor_of(model, index)});
    for (const int index : graph.outputs) partition.outputs.push_back({tensor_of(model, index)});
  }
  for (const LiteRtFile::Operator& op : model.operators) {
    if (!is_neutron_graph(op)) result.cpu_operators.push_back(op.name);
  }
  return result;
}

Result<Inspection> inspect_by_kind(const Bytes& file) {
  if (has_litert_identifier(file)) return inspect_litert_model(file);
  const bool is_program = file.size() >= 8 && file.view().substr(4, 2) == "ET";
  // The program's reader also says what a foreign file is.
  if (is_program || !looks_like_payload(file)) return inspect_program(file);
  Inspection result{.kind = FileKind::payload};
  ASSIGN_OR_RETURN(result.partitions.emplace_back(), inspect_payload(file));
  return result;
}

}  // namespace

int64_t Partition::temp_pool_bytes() const {
  if (!facts) return 0;
  return temp_pool::runtime_bytes(std::ssize(inputs), std::ssize(outputs), transposition_bytes) +
         temp_pool::converter_bytes(*facts);
}

Result<Partition> inspect_payload(const Bytes& bytes) {
  ASSIGN_OR_RETURN(const Payload payload, read_payload(bytes));
  Partition partition{.backend = std::string(payload.facts ? kNeutronBackend : kReferenceBackend),
                      .payload_bytes = std::ssize(bytes),
                      .facts = payload.facts};
  for (const auto& [position, channels_last] : payload.header.inputs) {
    partition.inputs.push_back({.position = position, .channels_last = channels_last});
  }
  for (const auto& [position, channels_last] : payload.header.outputs) {
    partition.outputs.push_back({.position = position, .channels_last = channels_last});
  }
  if (payload.facts) return partition;

  ASSIGN_OR_RETURN(const LiteRtFile model, read_litert_file(payload.body));
  if (model.inputs.size() != partition.inputs.size() || model.outputs.size() != partition.outputs.size()) {
    return fail(ErrorCode::invalid_model,
                "the payload is damaged: its header and its model differ in their ports");
  }
  for (size_t i = 0; i < model.inputs.size(); ++i)
    partition.inputs[i].tensor = tensor_of(model, model.inputs[i]);
  for (size_t i = 0; i < model.outputs.size(); ++i)
    partition.outputs[i].tensor = tensor_of(model, model.outputs[i]);
  for (const LiteRtFile::Operator& op : model.operators) partition.litert_operators.push_back(op.name);
  return partition;
}

Result<Inspection> inspect(const Bytes& file) {
  ASSIGN_OR_RETURN(Inspection result, inspect_by_kind(file));
  result.file_bytes = std::ssize(file);
  return result;
}

}  // namespace neutrond::inspect
