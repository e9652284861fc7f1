#include "common/base/text.h"

#include <fmt/format.h>
#include <utf8.h>

#include <boost/algorithm/hex.hpp>

namespace neutrond {
namespace {

bool steers_terminal(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string escaped(std::string_view text, bool keep_newlines) {
  std::string result;
  for (const char* at = text.begin(); at != text.end();) {
    for (const char* invalid = utf8::find_invalid(at, text.end()); at != invalid;) {
      const char32_t code = utf8::unchecked::next(at);
      if (!steers_terminal(code) || (keep_newlines && code == '\n')) {
        utf8::append(code, result);
      } else {
        result += fmt::format(fmt::runtime(code < 0x80 ? "\\x{:02x}" : "\\u{:04x}"), uint32_t{code});
      }
    }
    if (at != text.end()) result += fmt::format("\\x{:02x}", static_cast<uint8_t>(*at++));
  }
  return result;
}

}  // namespace

std::string valid_utf8(std::string_view text) { return utf8::replace_invalid(text); }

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

std::string hexadecimal(std::string_view bytes) { return boost::algorithm::hex_lower(std::string(bytes)); }

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace neutrond
