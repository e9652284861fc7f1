#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

namespace neutrond {

/// A release of NXP's SDK or of ExecuTorch.
struct Version {
  int major = 0;
  int minor = 0;
  int patch = 0;

  /// Reads the leading "X.Y" or "X.Y.Z" of a version such as "3.2.1+0X0bcd547b".
  static std::optional<Version> parse(std::string_view text);
  std::string text() const;

  friend auto operator<=>(const Version&, const Version&) = default;
};

}  // namespace neutrond
