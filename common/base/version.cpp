#include "common/base/version.h"

#include <fmt/core.h>

#include <array>
#include <charconv>

namespace neutrond {

std::optional<Version> Version::parse(std::string_view text) {
  std::array<int, 3> parts{};
  size_t count = 0;
  const char* at = text.data();
  const char* end = at + text.size();
  while (count < parts.size()) {
    const auto [next, error] = std::from_chars(at, end, parts[count]);
    if (error != std::errc() || parts[count] < 0) break;
    ++count;
    if (next == end || *next != '.') break;
    at = next + 1;
  }
  if (count < 2) return std::nullopt;
  return Version{parts[0], parts[1], count == 3 ? parts[2] : 0};
}

std::string Version::text() const { return fmt::format("{}.{}.{}", major, minor, patch); }

}  // namespace neutrond
