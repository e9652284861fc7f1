#include "server/admission/access.h"

#include <strings.h>

#include "common/base/text.h"

namespace neutrond {

std::optional<Caller> Access::identify(std::string_view authorization) const {
  if (tokens.empty()) return anonymous;
  const std::string scheme(authorization.substr(0, authorization.find(' ')));
  if (strcasecmp(scheme.c_str(), "Bearer") != 0) return std::nullopt;
  const auto found = tokens.find(sha256(trimmed_text(authorization.substr(scheme.size()))));
  return found == tokens.end() ? std::nullopt : std::optional(found->second);
}

UsageByAccount Access::by_tenant(const UsageByAccount& usage) const {
  UsageByAccount tenants;
  if (tokens.empty()) {
    Usage& all = tenants[anonymous.tenant];
    for (const auto& [account, each] : usage) all += each;
  }
  for (const auto& [digest, caller] : tokens) {
    const auto found = usage.find(caller.account);
    tenants[caller.tenant] = found == usage.end() ? Usage{} : found->second;
  }
  return tenants;
}

}  // namespace neutrond
