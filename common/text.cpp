#include "common/text.h"

#include <fmt/format.h>

#include <numeric>

#include "compiler/support/printable.h"

namespace neutrond {

std::string valid_utf8(std::string_view text) {
  static const std::string kAscii = [] {
    std::string all(128, 0);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }();
  return printable(text, kAscii);
}

std::string_view utf8_prefix(std::string_view text, size_t bytes) {
  if (text.size() <= bytes) return text;
  while (bytes > 0 && (text[bytes] & 0xC0) == 0x80) --bytes;
  return text.substr(0, bytes);
}

std::string_view trimmed_text(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  constexpr std::string_view kSpace = " \t\r\n";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string hexadecimal(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result;
  for (const uint8_t byte : bytes) result += {kDigits[byte >> 4], kDigits[byte & 15]};
  return result;
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace neutrond
