#pragma once

#include <string_view>

namespace neutrond {

/// CompileRequest.input_proof is the SHA-256 of the input followed by this, so one pass over the input gives
/// both digests. SHA-256's padding begins with 0x80 and this does not, so the published digest cannot be
/// extended into the proof.
inline constexpr std::string_view kInputProofSuffix = "neutrond input proof";

}  // namespace neutrond
