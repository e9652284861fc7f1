#pragma once

#include "common/host/address.h"

// The per-user daemon listens on a socket in a private folder, and exits when it is idle. The socket's name
// covers the daemon's build id, its settings and its resource limits, so a stale daemon never answers.
namespace neutrond::client {

/// Starts it unless it runs. Any number of processes may call this at once. The neutrond that it starts is
/// the one in NEUTROND_BIN_DIR, beside this program, or in PATH.
Result<Address> start_user_daemon();

/// Lets it finish its jobs, and waits until its socket closes. Returns whether it was running. Daemons that
/// differ only in their resource limits stop too.
Result<bool> stop_user_daemon();

}  // namespace neutrond::client
