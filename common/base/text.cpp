#include "common/base/text.h"

#include <fmt/format.h>

#include <array>
#include <optional>

namespace neutrond {
namespace {

struct Character {
  char32_t code;
  size_t bytes;
};

std::optional<Character> first_character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  if (lead < 0x80) return Character{lead, 1};
  if (lead < 0xC0 || lead >= 0xF8) return std::nullopt;
  const size_t bytes = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (text.size() < bytes) return std::nullopt;

  char32_t code = lead & (0x7F >> bytes);
  for (const char byte : text.substr(1, bytes - 1)) {
    if (!is_continuation(byte)) return std::nullopt;
    code = code << 6 | (byte & 0x3F);
  }
  constexpr std::array<char32_t, 5> kSmallest{0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kSmallest[bytes] || code > 0x10FFFF || surrogate) return std::nullopt;
  return Character{code, bytes};
}

bool steers_terminal(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string escaped(std::string_view text, bool keep_newlines) {
  std::string result;
  while (!text.empty()) {
    const auto character = first_character(text);
    const size_t bytes = character ? character->bytes : 1;
    if (character && (!steers_terminal(character->code) || (keep_newlines && character->code == '\n'))) {
      result += text.substr(0, bytes);
    } else if (bytes == 1) {
      result += fmt::format("\\x{:02x}", static_cast<uint8_t>(text.front()));
    } else {
      result += fmt::format("\\u{:04x}", static_cast<uint32_t>(character->code));
    }
    text.remove_prefix(bytes);
  }
  return result;
}

}  // namespace

std::string valid_utf8(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const auto character = first_character(text);
    result += character ? text.substr(0, character->bytes) : "\uFFFD";
    text.remove_prefix(character ? character->bytes : 1);
  }
  return result;
}

std::string_view utf8_prefix(std::string_view text, size_t bytes) {
  if (text.size() <= bytes) return text;
  while (bytes > 0 && is_continuation(text[bytes])) --bytes;
  return text.substr(0, bytes);
}

std::string terminal_line(std::string_view text) { return escaped(text, false); }

std::string terminal_lines(std::string_view text) { return escaped(text, true); }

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
