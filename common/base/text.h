#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace neutrond {

/// Whether a byte of UTF-8 is not the first of its character.
inline bool is_continuation(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) == 0x80; }

/// `text` with U+FFFD in place of whatever is not UTF-8. Protobuf refuses a message with such a string.
std::string valid_utf8(std::string_view text);

/// The longest start of `text` that fits in `bytes` and splits no character.
std::string_view utf8_prefix(std::string_view text, size_t bytes);

/// `text` as one line that cannot steer a terminal: control characters and the marks that reorder text
/// become escapes such as `\x1b`.
std::string terminal_line(std::string_view text);

/// The same, but newlines stay.
std::string terminal_lines(std::string_view text);

/// `text` without a byte order mark and surrounding white space.
std::string_view trimmed_text(std::string_view text);

std::string hexadecimal(std::string_view bytes);

/// "1 node", "2 nodes"
std::string counted(int64_t count, std::string_view noun);

}  // namespace neutrond
