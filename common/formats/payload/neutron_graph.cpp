#include "common/formats/payload/neutron_graph.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "common/formats/payload/microcode.h"

namespace neutrond {
namespace {

constexpr std::array kConstantNames{"microcode", "weights", "kernels"};

Result<> must_agree(std::string_view what, int64_t in_header, int64_t in_model) {
  if (in_header == in_model) return {};
  return fail(ErrorCode::invalid_model, "the microcode's header gives {} as {}, but the NeutronGraph has {}",
              what, in_header, in_model);
}

std::vector<bool> tensors_in_use(const LiteRtFile& model) {
  std::vector<bool> used(model.tensors.size());
  for (const int index : model.outputs) used[index] = true;
  for (const LiteRtFile::Operator& op : model.operators) {
    for (const int index : op.inputs) used[index] = true;
  }
  return used;
}

Result<NeutronGraph> read_neutron_graph(const LiteRtFile& model, const LiteRtFile::Operator& op,
                                        const std::vector<bool>& used) {
  if (op.inputs.size() < kConstantNames.size() || op.outputs.size() < 2) {
    return fail(ErrorCode::invalid_model, "a NeutronGraph has only {} inputs and {} outputs",
                op.inputs.size(), op.outputs.size());
  }
  NeutronGraph graph{.inputs = {op.inputs.begin(), op.inputs.end() - kConstantNames.size()}};
  const std::array constants{&graph.microcode, &graph.weights, &graph.kernels};
  for (size_t i = 0; i < constants.size(); ++i) {
    const LiteRtFile::Tensor& tensor = model.tensors[op.inputs[graph.inputs.size() + i]];
    if (tensor.type != "uint8" || tensor.shape != Shape{std::ssize(tensor.data)}) {
      return fail(ErrorCode::invalid_model,
                  "a NeutronGraph must end its inputs with three uint8 constants, and its {} constant is "
                  "missing or cut short",
                  kConstantNames[i]);
    }
    *constants[i] = tensor.data;
  }

  // The data outputs are followed by the scratch buffer, and in version 1 by two more that nothing reads.
  const auto is_buffer = [&](int index) { return model.tensors[index].type == "uint8" && !used[index]; };
  const bool three_buffers =
      op.outputs.size() > 3 && std::all_of(op.outputs.end() - 3, op.outputs.end(), is_buffer);
  graph.outputs = {op.outputs.begin(), op.outputs.end() - (three_buffers ? 3 : 1)};
  const int scratch = op.outputs[graph.outputs.size()];
  if (!is_buffer(scratch) || model.tensors[scratch].shape.size() != 1) {
    return fail(ErrorCode::invalid_model, "a NeutronGraph has no scratch buffer after its outputs");
  }

  ASSIGN_OR_RETURN(const MicrocodeHeader header,
                   read_microcode_header(graph.microcode, three_buffers ? 1 : 0));
  graph.facts = header.facts;
  graph.facts.kernel_bytes = std::ssize(graph.kernels);
  RETURN_IF_ERROR(
      must_agree("the microcode's size", graph.facts.microcode_bytes, std::ssize(graph.microcode)));
  RETURN_IF_ERROR(must_agree("the weights' size", graph.facts.weight_bytes, std::ssize(graph.weights)));
  RETURN_IF_ERROR(must_agree("the input count", header.inputs, std::ssize(graph.inputs)));
  RETURN_IF_ERROR(must_agree("the output count", header.outputs, std::ssize(graph.outputs)));
  // No published model streams its weights, so whether the tensor then includes their SRAM is unknown.
  if (graph.facts.streaming_bytes == 0) {
    RETURN_IF_ERROR(
        must_agree("the scratch size", graph.facts.scratch_bytes, model.tensors[scratch].shape[0]));
  }
  return graph;
}

}  // namespace

bool is_neutron_graph(const LiteRtFile::Operator& op) {
  return op.code == litert::Code::custom && op.name == "NeutronGraph";
}

Result<std::vector<NeutronGraph>> read_neutron_graphs(const LiteRtFile& model) {
  const std::vector<bool> used = tensors_in_use(model);
  const std::string version = converter_version_in(model.description);
  std::vector<NeutronGraph> graphs;
  for (const LiteRtFile::Operator& op : model.operators) {
    if (!is_neutron_graph(op)) continue;
    ASSIGN_OR_RETURN(NeutronGraph graph, read_neutron_graph(model, op, used));
    if (!version.empty()) graph.facts.converter_version = version;
    graphs.push_back(std::move(graph));
  }
  return graphs;
}

std::string converter_version_in(std::string_view description) {
  constexpr size_t kMaxLength = 64;
  // "neutron-converter 1.2.0+0X6f710a6d for", or from SDK 2.1 "neutron-converter\nVersion: 2.1.3+0Xaf140cf5".
  for (const std::string_view tool : {"neutron-converter", "neutron-compiler"}) {
    const size_t at = description.rfind(tool);
    if (at == std::string_view::npos) continue;
    std::string_view rest = description.substr(at + tool.size());
    constexpr std::string_view kLabel = "Version:";
    if (const size_t label = rest.find(kLabel); label != std::string_view::npos) {
      rest.remove_prefix(label + kLabel.size());
    }
    rest = rest.substr(std::min(rest.find_first_not_of(' '), rest.size()), kMaxLength);
    if (rest.empty() || std::isdigit(static_cast<uint8_t>(rest[0])) == 0) continue;
    const auto in_version = [](uint8_t c) { return std::isalnum(c) != 0 || c == '.' || c == '+'; };
    return {rest.begin(), std::ranges::find_if_not(rest, in_version)};
  }
  return {};
}

}  // namespace neutrond
