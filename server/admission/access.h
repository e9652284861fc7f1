#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "common/host/sha256.h"
#include "server/admission/usage.h"

namespace neutrond {

struct Caller {
  std::string tenant = "default";  // Whose cache entries the call can find.
  bool admin = false;
  /// Whose share of the daemon it takes: the tenant's, unless there are no tokens.
  std::string account = tenant;
};

/// Decides who a call comes from.
struct Access {
  /// By each token's SHA-256, so that the time of a lookup tells nothing about a token. If there are
  /// none, every call comes from `anonymous`.
  std::unordered_map<Digest, Caller, DigestHash> tokens;
  Caller anonymous;

  /// `authorization` is the value of the call's metadata, or empty.
  std::optional<Caller> identify(std::string_view authorization) const;
  /// Only of the tenants that the configuration names, so that no caller can add one. Without tokens, the one
  /// tenant has that of all accounts.
  UsageByAccount by_tenant(const UsageByAccount& usage) const;
};

}  // namespace neutrond
