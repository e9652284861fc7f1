#pragma once

// Include toml++ only through this file, so that every reader has these settings.
#define TOML_HEADER_ONLY 0
#define TOML_ENABLE_FORMATTERS 0
// The parser asserts on some malformed text that it goes on to report properly. With NDEBUG those
// assertions would become assumptions, so they are turned off instead.
#define TOML_ASSERT(condition) static_cast<void>(0)
#pragma push_macro("NDEBUG")
#undef NDEBUG
#include <toml++/toml.h>
#pragma pop_macro("NDEBUG")

#include <expected>
#include <string>
#include <string_view>

namespace neutrond {

struct TomlMistake {
  toml::source_position position;
  std::string description;
  /// Whether the description may quote the text, which may hold secrets.
  bool quotes_text = false;
};

/// Takes UTF-8, with or without a byte order mark.
std::expected<toml::table, TomlMistake> parse_toml(std::string_view text);

}  // namespace neutrond
