#pragma once

#include <cstdint>

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/formats/payload/facts.h"

namespace neutrond {

/// The words at the start of NXP's microcode.
struct MicrocodeHeader {
  /// Without `kernel_bytes`, which no word holds. The version and the build come from words that NXP does
  /// not document and the runtime does not read, so no compile depends on them.
  ConverterFacts facts;
  int64_t inputs = 0;
  int64_t outputs = 0;
};

bool has_microcode_magic(const Bytes& bytes);

/// `microcode` may be followed by other bytes. The payload version, 0 or 1, says where the words lie.
Result<MicrocodeHeader> read_microcode_header(const Bytes& microcode, int payload_version);

}  // namespace neutrond
