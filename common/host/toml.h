#pragma once

#include <expected>
#include <map>
#include <optional>
#include <string_view>
#include <toml/value.hpp>

namespace neutrond {

/// Its tables are sorted, so a file with several mistakes always gives the same error.
using Toml = toml::basic_value<toml::discard_comments, std::map>;

/// It never quotes the text, which may hold secrets.
struct TomlMistake {
  size_t line = 1;
  std::string_view advice = R"(write each key once, and put text in straight quotes, as in key = "text")";
};

/// Takes UTF-8, with or without a byte order mark.
std::expected<Toml, TomlMistake> parse_toml(std::string_view text);

/// Null if the table has no such key.
inline const Toml* find_key(const Toml& table, const std::string& key) {
  return table.contains(key) ? &table.at(key) : nullptr;
}

/// Unset unless `value` is a string.
inline std::optional<std::string> text_of(const Toml* value) {
  return value != nullptr && value->is_string() ? std::optional(value->as_string().str) : std::nullopt;
}

}  // namespace neutrond
