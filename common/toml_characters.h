#pragma once

#include <cstdint>
#include <string_view>

#include "compiler/support/error.h"

namespace neutrond {

/// Call it before toml::parse(). It refuses a character that is neither ASCII nor in a comment or a one-line
/// string: toml++ runs into undefined behaviour when it asks whether certain such characters are white space.
inline Result<> check_toml_characters(std::string_view text, std::string_view file_name) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  const bool has_long_strings = text.contains(R"(""")") || text.contains("'''");
  int line = 1;
  char closer = 0;  // What ends the string or comment that we are in.
  bool escaped = false;
  for (const char c : text) {
    if (static_cast<uint8_t>(c) >= 0x80 && (closer == 0 || has_long_strings)) {
      return fail(ErrorCode::invalid_option,
                  "{}:{}: this is not valid TOML here: a character other than ASCII must be in quotes or "
                  "in a comment, and in a file without triple quotes",
                  file_name, line);
    }
    if (c == '\n') {
      ++line;
      closer = 0;
    } else if (closer == 0 && (c == '"' || c == '\'' || c == '#')) {
      closer = c == '#' ? '\n' : c;
    } else if (c == closer && !escaped) {
      closer = 0;
    }
    escaped = closer == '"' && c == '\\' && !escaped;
  }
  return {};
}

}  // namespace neutrond
