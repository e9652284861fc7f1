#pragma once

#include <expected>
#include <string>

#include "client/cli/arguments.h"
#include "common/base/error.h"

namespace neutrond::cli {

enum class ExitStatus { done = 0, failed = 1, usage = 2, gate = 3, no_daemon = 4 };

/// Why a command ended early. Both kinds of error convert to it, so the error macros work in commands.
struct Stop {
  Stop(ExitStatus status, std::string message) : status(status), message(std::move(message)) {}
  Stop(const Error& error);
  Stop(const client::Failure& failure);

  ExitStatus status;
  std::string message;  // Empty if all has been said.
};

template <typename T = void>
using Ending = std::expected<T, Stop>;

Ending<> compile(const Arguments& arguments);
Ending<> analyze(const Arguments& arguments);
Ending<> diff(const Arguments& arguments);
Ending<> inspect_file(const Arguments& arguments);
Ending<> show_board(const Arguments& arguments);
Ending<> show_status(const Arguments& arguments);
Ending<> show_cache(const Arguments& arguments);
Ending<> purge_cache(const Arguments& arguments);
Ending<> start_daemon(const Arguments& arguments);
Ending<> stop_daemon(const Arguments& arguments);
Ending<> print_completion(const Arguments& arguments);

}  // namespace neutrond::cli
