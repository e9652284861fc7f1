#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "client/cli/commands.h"

// The command line as data, from which come the parser, the help and the shell completion.
namespace neutrond::cli {

struct Flag {
  std::string_view names;  // "-o,--output"
  /// Empty for a flag without a value. "a|b" lists the only values allowed.
  std::string_view value_name;
  std::string_view help;
  /// Called for each use of the flag.
  Result<> (*apply)(Arguments& arguments, const std::string& value);
};

struct FlagGroup {
  std::string_view title;
  std::span<const Flag> flags;
};

struct Operand {
  std::string_view name;
  std::string_view help;
};

struct Command {
  std::string_view name;
  std::string_view summary;
  /// Null if one of `subcommands` must follow.
  CommandResult<> (*run)(const Arguments&) = nullptr;
  std::vector<Operand> operands;
  std::vector<FlagGroup> groups;
  std::vector<Command> subcommands;
  std::string_view footer;
};

const Command& root_command();

/// "a|b" or "a,b" as a list.
std::vector<std::string> alternatives(std::string_view text);

/// Parses the command line and runs its command.
CommandResult<> run_command_line(int count, const char* const* words);

}  // namespace neutrond::cli
