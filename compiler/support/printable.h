#pragma once

#include <string>
#include <string_view>

namespace neutrond {

/// Untrusted text as valid UTF-8 that cannot steer a terminal. Control characters, direction overrides and
/// stray bytes become "\xNN", except those listed in `kept`.
std::string printable(std::string_view text, std::string_view kept = {});

}  // namespace neutrond
