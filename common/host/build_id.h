#pragma once

#include <string>
#include <string_view>

#include "common/base/error.h"

namespace neutrond {

/// The version of this release.
std::string_view version();

/// The digest that the linker put in an executable's GNU build-id note, in hexadecimal.
Result<std::string> read_build_id(const std::string& executable);

}  // namespace neutrond
