#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace neutrond::cache {

inline std::string little_endian(uint64_t number, size_t width = 8) {
  std::string bytes(width, '\0');
  for (char& byte : bytes) {
    byte = static_cast<char>(number & 0xff);
    number >>= 8;
  }
  return bytes;
}

/// From at most 8 bytes.
inline uint64_t from_little_endian(std::string_view bytes) {
  uint64_t number = 0;
  for (size_t i = 0; i < bytes.size(); ++i) number |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  return number;
}

}  // namespace neutrond::cache
