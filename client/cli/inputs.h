#pragma once

#include <optional>
#include <string>

#include "client/board/board.h"
#include "client/cli/commands.h"

// Reads the files that a command names. One that is too large is refused before it is read, and an endless
// one at its limit.
namespace neutrond::cli {

/// The process's one client.
CommandResult<client::Client> daemon_for(const Arguments& arguments);

/// A model for the daemon, whose limit applies.
CommandResult<Bytes> read_model(const Arguments& arguments, const std::string& path);

Result<Bytes> read_report_file(const std::string& path);

CommandResult<Bytes> read_model_or_report(const Arguments& arguments, const std::string& path);

/// A compiled file, for which no daemon is asked.
Result<Bytes> read_program(const std::string& path);

/// Unset for an empty path.
Result<std::optional<board::Profile>> read_board(const std::string& path);

}  // namespace neutrond::cli
