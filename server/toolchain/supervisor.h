#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "server/toolchain/limits.h"
#include "server/toolchain/run_directory.h"

namespace neutrond {

struct Command {
  std::vector<std::string> words;        // The first is the program's absolute path.
  std::vector<std::string> environment;  // All of it, as NAME=VALUE.
  /// Otherwise only the last megabyte or two are kept, so that a flood costs the daemon no memory.
  bool keep_whole_log = false;
};

struct ProcessResult {
  std::string log;  // Standard output and standard error together.
  /// Unset if the command exited with status 0. Otherwise a predicate: "was killed by SIGSEGV".
  std::optional<std::string> fault;
};

/// Runs a command in `directory` and in a session of its own, within the limits, and returns once none of
/// its processes is left. Its standard input closes when it is to stop, or when this process dies; a
/// command that does not then end soon is killed. An error means that it was cancelled or never started.
Result<ProcessResult> supervise(const Command& command, const RunDirectory& directory,
                                const ConverterLimits& limits, const std::stop_token& stop);

}  // namespace neutrond
