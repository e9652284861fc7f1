#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "common/host/sha256.h"

namespace neutrond {

struct Caller {
  std::string tenant = "default";
  bool admin = false;
};

/// Decides who a call comes from.
struct Access {
  /// By each token's SHA-256, so that the time of a lookup tells nothing about a token. If there are
  /// none, every call comes from `anonymous`.
  std::unordered_map<Digest, Caller, DigestHash> tokens;
  Caller anonymous;

  /// `authorization` is the value of the call's metadata, or empty.
  std::optional<Caller> identify(std::string_view authorization) const;
};

}  // namespace neutrond
