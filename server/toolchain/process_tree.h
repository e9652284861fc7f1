#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

namespace neutrond {

struct ProcessState {
  pid_t id = 0;
  int64_t resident_bytes = 0;
};

/// The living processes of the session that `leader` leads, and all their descendants. The caller must not
/// have reaped `leader` yet: until then, no other process can take its id.
std::vector<ProcessState> processes_of(pid_t leader);

}  // namespace neutrond
