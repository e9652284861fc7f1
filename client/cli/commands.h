#pragma once

#include <expected>
#include <string>

#include "client/cli/arguments.h"
#include "common/base/error.h"

namespace neutrond::cli {

enum class ExitStatus { done = 0, failed = 1, usage = 2, gate = 3, no_daemon = 4 };

/// Why a command ended early. Both kinds of error convert to it, so the error macros work in commands.
struct CommandError {
  CommandError(ExitStatus status, std::string message) : status(status), message(std::move(message)) {}
  CommandError(const Error& error);
  CommandError(const client::Failure& failure);

  ExitStatus status;
  std::string message;  // Empty if all has been said.
};

template <typename T = void>
using CommandResult = std::expected<T, CommandError>;

CommandResult<> compile(const Arguments& arguments);
CommandResult<> analyze(const Arguments& arguments);
CommandResult<> diff(const Arguments& arguments);
CommandResult<> inspect_file(const Arguments& arguments);
CommandResult<> show_board(const Arguments& arguments);
CommandResult<> show_status(const Arguments& arguments);
CommandResult<> show_cache(const Arguments& arguments);
CommandResult<> purge_cache(const Arguments& arguments);
CommandResult<> start_daemon(const Arguments& arguments);
CommandResult<> stop_daemon(const Arguments& arguments);
CommandResult<> print_completion(const Arguments& arguments);

}  // namespace neutrond::cli
