#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/cache/cache.h"

namespace neutrond::cache {

/// A fleet's latest purges by their ids, which begin with the time. Replicas merge their copies, so the order
/// in which they hear of purges does not matter.
using PurgeLog = std::map<std::string, std::vector<Selection>>;

/// The text's first bytes, which differ whenever the rest does.
inline constexpr size_t kPurgeLogHeadBytes = 83;

/// Sorts after all in `log`, whatever the clocks of the other replicas say.
std::string new_purge_id(const PurgeLog& log);

/// Beyond a limit the oldest go, and the oldest that stays then selects everything: a replica that has not
/// heard of it cannot know what else it has missed.
PurgeLog merged(PurgeLog log, const PurgeLog& other);

/// In the form that docs/cache.md describes.
std::string purge_log_text(const PurgeLog& log);
std::optional<PurgeLog> parse_purge_log(std::string_view text);

}  // namespace neutrond::cache
