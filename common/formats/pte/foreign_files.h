#pragma once

#include <string_view>

#include "common/base/error.h"

namespace neutrond {

/// Succeeds if `file` starts as a .pte file does. Otherwise the error says what it is instead.
Result<> check_is_pte(std::string_view file);

}  // namespace neutrond
