#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "common/base/error.h"

namespace neutrond {

/// Empty if the variable is not set.
std::string environment_value(const std::string& name);

/// The items of a variable such as PATH, without the empty ones.
std::vector<std::string> environment_list(const std::string& name);

/// The absolute path of an executable: `name` itself if it has a slash, or else the first in PATH. Symbolic
/// links stay, because Python recognises a virtual environment by the path through which it starts.
std::optional<std::string> find_program(const std::string& name);

/// Starts `words[0]` in a session of its own, with only `environment` and none of our other descriptors or
/// signal settings. `output` takes its standard output and error.
Result<pid_t> spawn_in_session(std::vector<std::string> words, std::vector<std::string> environment,
                               const std::string& folder, int input, int output);

/// The cores that this process may run on, which in a container can be few of the machine's.
int usable_cores();

/// Returns whether it slept the whole time.
bool sleep_unless_stopped(std::chrono::nanoseconds time, const std::stop_token& stop);

}  // namespace neutrond
