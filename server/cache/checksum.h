#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "common/base/bytes.h"

namespace neutrond::cache {

inline constexpr size_t kChecksumSize = 16;

/// The XXH3-128 of the pieces joined, big-endian. It is many times faster than SHA-256, but guards only
/// against accidents, so it must never decide which bytes a key finds.
std::string checksum(std::span<const Bytes> pieces);
inline std::string checksum(const Bytes& bytes) { return checksum(std::span(&bytes, 1)); }

}  // namespace neutrond::cache
