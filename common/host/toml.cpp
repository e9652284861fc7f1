#define TOML_IMPLEMENTATION
#include "common/host/toml.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "common/base/text.h"

// toml++ runs into undefined behaviour when it asks whether certain characters other than ASCII are white
// space. It asks outside strings and comments, and at the start of a string's continued line. So it sees such
// characters only after a masked copy has shown that they stand elsewhere.

namespace neutrond {
namespace {

/// A text with '?' for each character other than ASCII. TOML allows '?' only in strings and comments.
struct Masked {
  std::string text;
  std::vector<toml::source_position> positions;
};

std::expected<Masked, TomlMistake> mask(std::string_view text) {
  Masked masked;
  toml::source_position position{.line = 1, .column = 1};
  toml::source_index backslash_line = 0;  // Of a backslash that only white space has followed.
  for (const char c : text) {
    if (is_continuation(c)) continue;
    const auto byte = static_cast<uint8_t>(c);
    const bool is_ascii = byte < 0x80;
    if (!is_ascii) {
      if (backslash_line != 0 && backslash_line < position.line) {
        return std::unexpected(TomlMistake{
            position, "a line that continues another after a backslash must begin with an ASCII character"});
      }
      masked.positions.push_back(position);
    }
    masked.text += is_ascii ? c : '?';
    if (byte > ' ') backslash_line = c == '\\' ? position.line : 0;
    ++position.column;
    if (c == '\n') position = {.line = position.line + 1, .column = 1};
  }
  return masked;
}

std::expected<toml::table, TomlMistake> parse(std::string_view text) {
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    return std::unexpected(TomlMistake{.position = error.source().begin,
                                       .description = std::string(error.description()),
                                       .quotes_text = true});
  }
}

}  // namespace

std::expected<toml::table, TomlMistake> parse_toml(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  const auto masked = mask(text);
  if (!masked) return std::unexpected(masked.error());
  if (auto trial = parse(masked->text); !trial) {
    const toml::source_position position = trial.error().position;
    if (std::ranges::find(masked->positions, position) == masked->positions.end()) return trial;
    return std::unexpected(
        TomlMistake{position, "a character other than ASCII must be in straight quotes or in a comment"});
  }
  return parse(text);
}

}  // namespace neutrond
