#include "compiler/payload/conversion.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace neutrond {
namespace {

std::string quoted_name(std::string_view name) {
  constexpr size_t kMaxLength = 100;
  return fmt::format("'{}'", name.substr(0, kMaxLength));
}

std::string port_text(const LiteRtFile::Tensor& port) {
  constexpr size_t kMaxRank = 8;
  std::string text = port.type + to_text(std::span(port.shape).first(std::min(port.shape.size(), kMaxRank)));
  if (const auto& q = port.quantization)
    text += fmt::format(" (scale {}, zero point {})", q->scale, q->zero_point);
  return text;
}

struct Side {
  std::string_view name;
  std::vector<int> LiteRtFile::* ports;
};

/// Finds operands by name, because the converter may reorder both them and the model's own ports.
Result<std::vector<int>> match_ports(const LiteRtFile& ours, const LiteRtFile& theirs,
                                     const std::vector<int>& operands, const Side& side) {
  const std::vector<int>& our_ports = ours.*side.ports;
  const std::set<int> their_ports((theirs.*side.ports).begin(), (theirs.*side.ports).end());
  if (operands.size() != our_ports.size() || their_ports.size() != our_ports.size()) {
    return fail(ErrorCode::invalid_model,
                "the partition has {} {}s, the converted model {} and its NeutronGraph {}", our_ports.size(),
                side.name, their_ports.size(), operands.size());
  }
  std::map<std::string_view, int> unmatched;
  for (size_t i = 0; i < our_ports.size(); ++i)
    unmatched[ours.tensors[our_ports[i]].name] = static_cast<int>(i);

  std::vector<int> ports;
  for (const int operand : operands) {
    const LiteRtFile::Tensor& given = theirs.tensors[operand];
    const auto match = unmatched.extract(given.name);
    if (match.empty() || !their_ports.contains(operand)) {
      return fail(ErrorCode::invalid_model,
                  "the NeutronGraph's {} {} is repeated, or is none of the partition's", side.name,
                  quoted_name(given.name));
    }
    const LiteRtFile::Tensor& wanted = ours.tensors[our_ports[match.mapped()]];
    if (given.type != wanted.type || given.shape != wanted.shape ||
        given.quantization != wanted.quantization) {
      return fail(ErrorCode::invalid_model, "the {} {} was {} and came back as {}", side.name,
                  quoted_name(given.name), port_text(wanted), port_text(given));
    }
    ports.push_back(match.mapped());
  }
  return ports;
}

/// Traces the operators that the converter left behind to those of the original model.
class LeftoverTracer {
 public:
  explicit LeftoverTracer(const LiteRtFile& ours) : ours_(ours) {
    for (size_t i = 0; i < ours.operators.size(); ++i) {
      const LiteRtFile::Operator& op = ours.operators[i];
      for (const int output : op.outputs) {
        writers_[ours.tensors[output].name] = static_cast<int>(i);
        unclaimed_[{op.code, ours.tensors[output].shape}].push_back(static_cast<int>(i));
      }
    }
  }

  /// Empty for an operator that the converter made up, and for lookalikes that were returned before.
  std::vector<int> origins(litert::Code code, const LiteRtFile::Tensor& output) {
    // The converter keeps a tensor's name, adds a suffix such as "/pad", or joins names with ';'.
    auto writer = writers_.find(output.name);
    if (writer == writers_.end()) {
      writer = writers_.find(std::string_view(output.name).substr(0, output.name.find_first_of("/;")));
    }
    if (writer != writers_.end()) return {before_fusion(writer->second, code)};
    auto lookalikes = unclaimed_.extract({code, output.shape});
    return lookalikes.empty() ? std::vector<int>() : std::move(lookalikes.mapped());
  }

 private:
  /// An operator that absorbed its activation writes the activation's tensor.
  int before_fusion(int writer, litert::Code code) const {
    const LiteRtFile::Operator& op = ours_.operators[writer];
    if (op.code == code || op.inputs.empty()) return writer;
    const auto earlier = writers_.find(ours_.tensors[op.inputs[0]].name);
    return earlier != writers_.end() && ours_.operators[earlier->second].code == code ? earlier->second
                                                                                      : writer;
  }

  const LiteRtFile& ours_;
  std::map<std::string_view, int> writers_;
  std::map<std::pair<litert::Code, Shape>, std::vector<int>> unclaimed_;
};

Result<Refused> trace_leftovers(const LiteRtFile& ours, const LiteRtFile& theirs) {
  LeftoverTracer tracer(ours);
  std::set<int> refused;
  for (const LiteRtFile::Operator& op : theirs.operators) {
    if (is_neutron_graph(op) || op.outputs.empty()) continue;
    for (const int origin : tracer.origins(op.code, theirs.tensors[op.outputs[0]])) refused.insert(origin);
  }
  if (refused.empty()) {
    return fail(ErrorCode::invalid_model,
                "the operator {} is outside the NeutronGraph, and matches none of the partition's",
                quoted_name(std::ranges::find_if_not(theirs.operators, is_neutron_graph)->name));
  }
  return Refused{{refused.begin(), refused.end()}};
}

}  // namespace

Result<std::variant<Accepted, Refused>> judge_conversion(const Bytes& original, const Bytes& converted) {
  ASSIGN_OR_RETURN(const LiteRtFile ours, read_litert_file(original));
  if (ours.operators.empty()) return fail(ErrorCode::internal, "the partition has no operators");
  if (converted.empty()) return fail(ErrorCode::invalid_model, "it is empty");
  ASSIGN_OR_RETURN(const LiteRtFile theirs, read_litert_file(converted));
  if (theirs.subgraphs != 1) {
    return fail(ErrorCode::invalid_model, "it has {} subgraphs instead of one", theirs.subgraphs);
  }
  if (std::ranges::none_of(theirs.operators, is_neutron_graph)) {
    Refused all{std::vector<int>(ours.operators.size())};
    std::iota(all.operators.begin(), all.operators.end(), 0);
    return all;
  }
  if (!std::ranges::all_of(theirs.operators, is_neutron_graph)) return trace_leftovers(ours, theirs);
  if (theirs.operators.size() > 1) {
    return fail(ErrorCode::invalid_model, "it has {} NeutronGraphs instead of one", theirs.operators.size());
  }

  ASSIGN_OR_RETURN(std::vector<NeutronGraph> graphs, read_neutron_graphs(theirs));
  Accepted accepted{.graph = std::move(graphs[0])};
  ASSIGN_OR_RETURN(accepted.input_ports,
                   match_ports(ours, theirs, accepted.graph.inputs, {"input", &LiteRtFile::inputs}));
  ASSIGN_OR_RETURN(accepted.output_ports,
                   match_ports(ours, theirs, accepted.graph.outputs, {"output", &LiteRtFile::outputs}));
  return accepted;
}

}  // namespace neutrond
