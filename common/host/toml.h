#pragma once

#include <expected>
#include <map>
#include <optional>
#include <string_view>
#include <toml/value.hpp>
#include <vector>

namespace neutrond {

/// For `a = []` and then `a.b = 1`, toml11 3.7 takes the back of an empty array. Given a blank there, it
/// reports the mistake.
template <typename Value>
struct TomlArray : std::vector<Value> {
  using std::vector<Value>::vector;

  Value& back() {
    static Value blank;
    return this->empty() ? blank : std::vector<Value>::back();
  }
};

/// Its tables are sorted, so a file with several mistakes always gives the same error.
using Toml = toml::basic_value<toml::discard_comments, std::map, TomlArray>;

/// It never quotes the text, which may hold secrets.
struct TomlMistake {
  size_t line = 1;
  std::string_view advice =
      R"(give each key one line, with plain spaces and straight quotes, as in key = "text")";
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
