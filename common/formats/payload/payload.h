#pragma once

#include <optional>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/formats/payload/facts.h"

// A delegate's payload is a header, then either NXP's microcode, weights and kernels or, from the
// reference toolchain, a .tflite file. Each of NXP's parts and the header is padded to 16 bytes.
namespace neutrond {

struct PayloadHeader {
  struct Operand {
    int position = 0;  // Among the delegate call's inputs, or among its outputs.
    bool channels_last = false;
  };

  std::vector<Operand> inputs;  // In the NPU's order.
  std::vector<Operand> outputs;
  int input_arguments = 0;  // Where the outputs begin among the delegate call's arguments.
  int version = 0;
};

struct Payload {
  PayloadHeader header;
  Bytes body;
  std::optional<ConverterFacts> facts;  // Set if the body is NXP's, and unset if it is a .tflite file.
};

inline constexpr size_t kPartAlignment = 16;

/// `room` is what will follow, so that the payload is allocated once.
Result<std::vector<uint8_t>> write_header(const PayloadHeader& header, size_t room = 0);

/// Whether the bytes begin as a payload of either kind does.
bool looks_like_payload(const Bytes& bytes);

/// Takes any bytes, and checks what ExecuTorch's runtime relies on. Errors are `invalid_model`.
Result<Payload> read_payload(const Bytes& bytes);

}  // namespace neutrond
