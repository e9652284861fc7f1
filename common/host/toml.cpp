#include "common/host/toml.h"

#include <utf8.h>

#include <boost/algorithm/string/replace.hpp>
#include <sstream>
#include <toml.hpp>

namespace neutrond {

std::expected<Toml, TomlMistake> parse_toml(std::string_view text) try {
  // toml11 survives neither broken UTF-8 nor deep nesting.
  constexpr int kMaxDepth = 256;
  const char* const invalid = utf8::find_invalid(text.begin(), text.end());
  int depth = 0;
  for (size_t line = 1; const char& c : text) {
    if (&c == invalid) return std::unexpected(TomlMistake{line, "save the file as UTF-8"});
    depth = std::max(0, depth + (c == '[' || c == '{') - (c == ']' || c == '}'));
    if (depth > kMaxDepth) return std::unexpected(TomlMistake{line, "too many brackets are open"});
    line += c == '\n';
  }
  std::istringstream stream(boost::replace_all_copy(std::string(text), "\r\n", "\n"));
  return toml::parse<toml::discard_comments, std::map, TomlArray>(stream);
} catch (const toml::exception& error) {
  return std::unexpected(TomlMistake{error.location().line()});
}

}  // namespace neutrond
