#include "common/formats/payload/microcode.h"

namespace neutrond {
namespace {

constexpr uint32_t kMicrocodeMagic = 0x64434D6E;

uint32_t word_at(const Bytes& bytes, size_t index) {
  uint32_t word = 0;
  for (size_t i = 0; i < 4; ++i) word |= uint32_t{bytes.data()[4 * index + i]} << (8 * i);
  return word;
}

/// From SDK 3.0 the top half of word 4 holds the release, one digit a nibble.
std::string release_in(uint32_t word) {
  const uint32_t major = word >> 28;
  const uint32_t minor = word >> 24 & 0xF;
  const uint32_t patch = word >> 20 & 0xF;
  if (major < 3 || major > 9 || minor > 9 || patch > 9) return {};
  return fmt::format("{}.{}.{}", major, minor, patch);
}

}  // namespace

bool has_microcode_magic(const Bytes& bytes) {
  return bytes.size() >= 4 && word_at(bytes, 0) == kMicrocodeMagic;
}

Result<MicrocodeHeader> read_microcode_header(const Bytes& microcode, int payload_version) {
  if (!has_microcode_magic(microcode)) {
    return fail(ErrorCode::invalid_model, "the microcode does not start with the magic word {:#x}",
                kMicrocodeMagic);
  }
  const size_t words = payload_version == 0 ? 13 : 15;
  if (microcode.size() < 4 * words) {
    return fail(ErrorCode::invalid_model, "the microcode ends inside its header, after {} bytes",
                microcode.size());
  }
  const auto word = [&](size_t index) { return word_at(microcode, index); };
  MicrocodeHeader header{.inputs = word(words - 2), .outputs = word(words - 1)};
  ConverterFacts& facts = header.facts;
  facts.converter_build = fmt::format("0X{:08x}", word(1));
  facts.payload_version = payload_version;
  facts.microcode_bytes = word(6);
  facts.weight_bytes = word(7);
  facts.scratch_bytes = word(9);
  facts.streaming_bytes = word(words - 3);
  if (payload_version == 1) {
    facts.profile_bytes = word(10) & 0x7FFFFFFF;  // The runtime masks the top bit too.
    facts.debug_bytes = word(11);
    if (const std::string release = release_in(word(4)); !release.empty()) {
      facts.converter_version = release + "+" + facts.converter_build;
    }
  }
  return header;
}

}  // namespace neutrond
