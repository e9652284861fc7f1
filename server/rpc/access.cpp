#include "server/rpc/access.h"

#include <strings.h>

#include "common/text.h"

namespace neutrond::rpc {

std::optional<Caller> Access::identify(std::string_view authorization) const {
  if (tokens.empty()) return anonymous;
  constexpr std::string_view kScheme = "Bearer ";
  if (authorization.size() <= kScheme.size() ||
      strncasecmp(authorization.data(), kScheme.data(), kScheme.size()) != 0) {
    return std::nullopt;
  }
  const auto found = tokens.find(cache::sha256(trimmed_text(authorization.substr(kScheme.size()))));
  return found == tokens.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace neutrond::rpc
