#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace neutrond {

/// printable(), but all of ASCII stays. Protobuf refuses a message with a string that is not UTF-8.
std::string valid_utf8(std::string_view text);

/// The longest start of `text` that fits in `bytes` and splits no character.
std::string_view utf8_prefix(std::string_view text, size_t bytes);

/// `text` without a byte order mark and surrounding white space.
std::string_view trimmed_text(std::string_view text);

std::string hexadecimal(std::string_view bytes);

/// "1 node", "2 nodes"
std::string counted(int64_t count, std::string_view noun);

}  // namespace neutrond
