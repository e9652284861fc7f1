#include "compiler/support/printable.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cstdint>

namespace neutrond {
namespace {

bool is_harmless(uint32_t point) {
  const auto within = [point](uint32_t first, uint32_t last) { return point >= first && point <= last; };
  const bool is_control = point < 0x20 || within(0x7F, 0x9F);
  const bool sets_direction = within(0x2028, 0x202E) || within(0x2066, 0x2069);
  return !is_control && !sets_direction && !within(0xD800, 0xDFFF) && point <= 0x10FFFF;
}

/// The length of the harmless character that starts `text`, or 0.
size_t harmless_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t length = std::countl_one(lead);
  if (length == 0) return is_harmless(lead) ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  uint32_t point = lead & (0x7FU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    point = point << 6 | (next & 0x3F);
  }
  constexpr std::array<uint32_t, 3> kLeastOfLength{0x80, 0x800, 0x10000};
  return point >= kLeastOfLength[length - 2] && is_harmless(point) ? length : 0;
}

}  // namespace

std::string printable(std::string_view text, std::string_view kept) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const size_t length = kept.contains(text[0]) ? 1 : harmless_length(text);
    if (length == 0) {
      result += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
      text.remove_prefix(1);
    } else {
      result += text.substr(0, length);
      text.remove_prefix(length);
    }
  }
  return result;
}

}  // namespace neutrond
