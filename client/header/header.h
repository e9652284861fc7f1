#pragma once

#include <string>
#include <string_view>

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "neutrond/v1/report.pb.h"

// A compiled program as a C header for firmware. docs/firmware.md lists what it defines.
namespace neutrond::header {

/// Refuses a name that cannot start C identifiers.
Result<> check_name(std::string_view name);

/// The toolchain to ask for, given the one that the user named, if any. Only `neutron` serves a board.
Result<std::string> toolchain_for(std::string_view requested);

/// `report` is the program's, with its methods. The array is `name`_pte, and macros start with `name` in
/// capitals. The text holds no path and no date, so equal compiles give equal headers.
Result<std::string> to_header(std::string_view name, const Bytes& program, const v1::Report& report);

}  // namespace neutrond::header
