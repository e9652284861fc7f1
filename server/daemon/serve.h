#pragma once

#include "server/daemon/settings.h"

namespace neutrond::startup {

/// Runs the daemon until a signal or idleness ends it. It fails only while starting.
Result<> serve(Settings settings);

}  // namespace neutrond::startup
