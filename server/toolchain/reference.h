#pragma once

#include <memory>

#include "server/toolchain/toolchain.h"

namespace neutrond {

/// The built-in toolchain. It hands each LiteRT model back as it is, for a host to run.
std::unique_ptr<Toolchain> make_reference_toolchain();

}  // namespace neutrond
