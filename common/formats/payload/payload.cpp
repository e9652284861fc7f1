#include "common/formats/payload/payload.h"

#include "common/formats/payload/microcode.h"
#include "common/formats/tflite/litert_file.h"

namespace neutrond {
namespace {

constexpr size_t kMaxOperands = 255;

size_t header_size(size_t operands) { return round_up(4 + 2 * operands, kPartAlignment); }

Bytes body_of(const Bytes& payload) {
  if (payload.size() < 2) return {};
  const size_t start = header_size(payload.data()[0] + payload.data()[1]);
  return start < payload.size() ? payload.slice(start, payload.size() - start) : Bytes();
}

template <typename... Args>
std::unexpected<Error> damaged_payload(fmt::format_string<Args...> how, Args&&... args) {
  return fail(ErrorCode::invalid_model, "the payload is damaged: {}",
              fmt::format(how, std::forward<Args>(args)...));
}

Result<PayloadHeader> read_header(const uint8_t* bytes) {
  const int inputs = bytes[0];
  const int outputs = bytes[1];
  const uint8_t* flags = bytes + 3;
  const uint8_t* positions = flags + inputs + outputs;
  PayloadHeader header{.input_arguments = bytes[2], .version = positions[inputs + outputs]};
  if (header.version > 1) {
    return fail(ErrorCode::invalid_model, "the payload has version {}, and only 0 and 1 are known",
                header.version);
  }
  for (int i = 0; i < inputs + outputs; ++i) {
    if (flags[i] > 1) return damaged_payload("a format flag is {}", flags[i]);
    if (positions[i] >= (i < inputs ? header.input_arguments : outputs)) {
      return damaged_payload("an operand refers to argument {}, which does not exist", positions[i]);
    }
    (i < inputs ? header.inputs : header.outputs).push_back({positions[i], flags[i] == 1});
  }
  return header;
}

Result<ConverterFacts> read_facts(const PayloadHeader& header, const Bytes& body) {
  ASSIGN_OR_RETURN(MicrocodeHeader microcode, read_microcode_header(body, header.version));
  if (microcode.inputs != std::ssize(header.inputs) || microcode.outputs != std::ssize(header.outputs)) {
    return damaged_payload("its header has {} inputs and {} outputs, and its microcode {} and {}",
                           header.inputs.size(), header.outputs.size(), microcode.inputs, microcode.outputs);
  }
  ConverterFacts& facts = microcode.facts;
  const int64_t kernels_start = round_up<int64_t>(facts.microcode_bytes, kPartAlignment) +
                                round_up<int64_t>(facts.weight_bytes, kPartAlignment);
  if (kernels_start > std::ssize(body)) {
    return damaged_payload("its microcode and weights need {} bytes, and it has {}", kernels_start,
                           body.size());
  }
  facts.kernel_bytes = std::ssize(body) - kernels_start;  // With their padding: no field has their size.
  return std::move(facts);
}

}  // namespace

Result<std::vector<uint8_t>> write_header(const PayloadHeader& header, size_t room) {
  const size_t inputs = header.inputs.size();
  const size_t outputs = header.outputs.size();
  if (inputs > kMaxOperands || outputs > kMaxOperands) {
    return fail(ErrorCode::internal, "no payload header fits {} inputs and {} outputs", inputs, outputs);
  }
  std::vector<uint8_t> bytes;
  bytes.reserve(header_size(inputs + outputs) + room);
  for (const size_t count : {inputs, outputs}) bytes.push_back(count);
  bytes.push_back(header.input_arguments);
  for (const auto* operands : {&header.inputs, &header.outputs}) {
    for (const PayloadHeader::Operand& operand : *operands) bytes.push_back(operand.channels_last ? 1 : 0);
  }
  for (const auto* operands : {&header.inputs, &header.outputs}) {
    for (const PayloadHeader::Operand& operand : *operands) bytes.push_back(operand.position);
  }
  bytes.push_back(header.version);
  bytes.resize(header_size(inputs + outputs));
  return bytes;
}

bool looks_like_payload(const Bytes& bytes) {
  const Bytes body = body_of(bytes);
  return has_microcode_magic(body) || has_litert_identifier(body);
}

Result<Payload> read_payload(const Bytes& bytes) {
  if (!looks_like_payload(bytes))
    return damaged_payload("neither microcode nor a LiteRT model follows its header");
  Payload payload{.body = body_of(bytes)};
  ASSIGN_OR_RETURN(payload.header, read_header(bytes.data()));
  if (has_microcode_magic(payload.body)) {
    ASSIGN_OR_RETURN(payload.facts, read_facts(payload.header, payload.body));
  }
  return payload;
}

}  // namespace neutrond
