#include "compiler/payload/compose.h"

#include <numeric>

#include "common/formats/payload/payload.h"

namespace neutrond {
namespace {

/// The lists give the partition's port for each of the NPU's operands.
Result<PayloadHeader> header_for(const PartitionReport& partition, const std::vector<int>& input_ports,
                                 const std::vector<int>& output_ports) {
  if (input_ports.size() != partition.inputs.size() || output_ports.size() != partition.outputs.size()) {
    return fail(ErrorCode::internal, "the NPU's operands are not the partition's {} inputs and {} outputs",
                partition.inputs.size(), partition.outputs.size());
  }
  PayloadHeader header{.input_arguments = static_cast<int>(input_ports.size())};
  for (const int port : input_ports) header.inputs.push_back({port, partition.inputs[port].channels_last});
  for (const int port : output_ports) header.outputs.push_back({port, partition.outputs[port].channels_last});
  return header;
}

std::vector<int> ports_in_order(size_t count) {
  std::vector<int> ports(count);
  std::iota(ports.begin(), ports.end(), 0);
  return ports;
}

}  // namespace

Result<std::vector<uint8_t>> reference_header(const PartitionReport& partition) {
  ASSIGN_OR_RETURN(const PayloadHeader header, header_for(partition, ports_in_order(partition.inputs.size()),
                                                          ports_in_order(partition.outputs.size())));
  return write_header(header);
}

Result<Bytes> neutron_payload(const PartitionReport& partition, const Accepted& accepted) {
  const NeutronGraph& graph = accepted.graph;
  ASSIGN_OR_RETURN(PayloadHeader header, header_for(partition, accepted.input_ports, accepted.output_ports));
  header.version = graph.facts.payload_version;
  const size_t room =
      graph.microcode.size() + graph.weights.size() + graph.kernels.size() + 3 * kPartAlignment;
  ASSIGN_OR_RETURN(auto bytes, write_header(header, room));
  for (const Bytes& part : {graph.microcode, graph.weights, graph.kernels}) {
    bytes.insert(bytes.end(), part.span().begin(), part.span().end());
    bytes.resize(round_up(bytes.size(), kPartAlignment));
  }
  return Bytes(std::move(bytes));
}

}  // namespace neutrond
