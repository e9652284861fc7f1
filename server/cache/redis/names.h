#pragma once

#include <string>
#include <string_view>

namespace neutrond::cache {

/// What the Redis keys of one kind start with; a digest in hexadecimal follows. The number is the version
/// of the layout, so releases that disagree about it can share a server without meeting.
inline std::string redis_prefix(std::string_view kind) { return "neutrond:1:" + std::string(kind) + ":"; }

}  // namespace neutrond::cache
