#pragma once

#include "server/daemon/settings.h"

namespace neutrond::startup {

struct Command {
  enum class Action { serve, check_sdk, sign_redis_entries, print };

  Action action = Action::serve;
  Settings settings;
  std::string text;  // To print: the help or the version.
};

/// A flag beats the environment, which beats the configuration file, which beats the default.
Result<Command> parse_command_line(int count, const char* const* words);

}  // namespace neutrond::startup
