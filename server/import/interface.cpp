#include "server/import/interface.h"

#include <algorithm>
#include <map>

#include "neutrond/v1/graph.pb.h"

namespace neutrond {
namespace {

constexpr std::string_view kKeyPrefix = "neutrond.interface/";
constexpr uint32_t kFormat = 1;
/// Over all methods. Names go into the report, which every client gets as one message.
constexpr size_t kMaxBytes = 256 << 10;

const TensorType* tensor_at(const Graph& method, const std::vector<Argument>& ports, size_t position) {
  const auto* id = position < ports.size() ? std::get_if<ValueId>(&ports[position]) : nullptr;
  return id ? &method.type(*id) : nullptr;
}

Result<v1::Interface> parse(const Bytes& data, const Graph& method) {
  v1::Interface message;
  if (!message.ParseFromArray(data.data(), static_cast<int>(data.size())) || message.format_version() == 0) {
    return fail(ErrorCode::invalid_model,
                "the list of the inputs and outputs of {} is damaged. Save the model again.", method.name);
  }
  if (message.format_version() > kFormat) {
    return fail(ErrorCode::unsupported_model,
                "the list of the inputs and outputs of {} has format {}, and this daemon reads up to {}. "
                "Upgrade it.",
                method.name, message.format_version(), kFormat);
  }
  return message;
}

Result<Interface> import_interface(const v1::Interface& message, const Graph& method) {
  const auto misfit = [&] {
    return fail(ErrorCode::invalid_model,
                "the names and the state that came with {} do not fit its inputs and outputs. Quantize the "
                "model again.",
                method.name);
  };
  // ExecuTorch's exporter returns the inputs that a method writes to, before its own outputs.
  const int extra = static_cast<int>(method.outputs.size()) - message.outputs_size();
  if (message.inputs_size() != std::ssize(method.inputs) || extra < 0) return misfit();

  Interface interface{.output_names = std::vector<std::string>(extra)};
  for (const auto& port : message.outputs()) interface.output_names.push_back(port.name());
  for (int i = 0; i < message.inputs_size(); ++i) {
    const auto& port = message.inputs(i);
    interface.input_names.push_back(port.name());
    if (!port.has_fed_by()) continue;
    const size_t position = size_t{port.fed_by()} + extra;
    const TensorType* input = tensor_at(method, method.inputs, i);
    const TensorType* output = tensor_at(method, method.outputs, position);
    if (!input || !output || input->dtype != output->dtype || input->shape != output->shape) return misfit();
    interface.feedback.push_back({i, static_cast<int>(position)});
  }
  return interface;
}

}  // namespace

Result<> take_interfaces(Program& program) {
  std::map<std::string_view, Graph*> methods;
  for (Graph& method : program.methods) methods.emplace(method.name, &method);
  std::vector<NamedData> kept;
  size_t bytes = 0;
  for (NamedData& named : program.named_data) {
    if (named.key.starts_with(kKeyPrefix)) {
      const auto method = methods.find(std::string_view(named.key).substr(kKeyPrefix.size()));
      if (method == methods.end()) continue;
      bytes += named.data.size();
      if (bytes > kMaxBytes) {
        return fail(ErrorCode::limit_exceeded, "the names of the inputs and outputs take over {} bytes",
                    kMaxBytes);
      }
      ASSIGN_OR_RETURN(const v1::Interface message, parse(named.data, *method->second));
      ASSIGN_OR_RETURN(method->second->interface, import_interface(message, *method->second));
      if (!message.stays_in_program()) continue;
    }
    kept.push_back(std::move(named));
  }
  program.named_data = std::move(kept);
  return {};
}

}  // namespace neutrond
