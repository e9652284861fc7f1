#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "client/cli/syntax.h"
#include "client/cli/terminal.h"
#include "common/host/build_id.h"
#include "common/host/files.h"

namespace neutrond::cli {
namespace {

void declare(CLI::App& app, const Command& command) {
  app.footer(std::string(command.footer));
  app.require_subcommand(0, 1);
  for (const auto& [name, help] : command.operands) {
    app.add_option(std::string(name), CLI::callback_t(), std::string(help))->required();
  }
  for (const FlagGroup& group : command.groups) {
    for (const Flag& flag : group.flags) {
      const std::string names(flag.names);
      CLI::Option* option = flag.value_name.empty()
                                ? app.add_flag(names)->disable_flag_override()
                                : app.add_option(names)->type_name(std::string(flag.value_name));
      option->description(std::string(flag.help))->group(std::string(group.title))->take_all();
    }
  }
  for (const Command& subcommand : command.subcommands) {
    CLI::App& declared = *app.add_subcommand(std::string(subcommand.name), std::string(subcommand.summary));
    declared.group("Commands");
    declare(declared, subcommand);
  }
}

Result<> apply_flag(const Flag& flag, const std::string& value, Arguments& arguments) {
  // Most often a shell variable that is not set, and then ignoring a gate would be the worst answer.
  if (value.empty()) return fail(ErrorCode::invalid_option, "the value is empty");
  if (flag.value_name.contains('|') && std::ranges::count(alternatives(flag.value_name), value) == 0) {
    return fail(ErrorCode::invalid_option, "'{}' is not one of {}", value, flag.value_name);
  }
  const bool is_path = flag.value_name == "FILE" || flag.value_name == "DIR";
  return flag.apply(arguments, is_path ? expand_home(value) : value);
}

CommandResult<> dispatch(const CLI::App& app, const Command& command, Arguments& arguments) {
  for (const Operand& operand : command.operands) {
    arguments.operands.push_back(app.get_option(std::string(operand.name))->results().front());
  }
  for (const FlagGroup& group : command.groups) {
    for (const Flag& flag : group.flags) {
      const std::string name = alternatives(flag.names).back();
      for (const std::string& value : app.get_option(name)->results()) {
        if (const auto applied = apply_flag(flag, value, arguments); !applied) {
          return fail(ErrorCode::invalid_option, "{}: {}", name, applied.error().message);
        }
      }
    }
  }
  for (const Command& subcommand : command.subcommands) {
    const CLI::App& parsed = *app.get_subcommand(std::string(subcommand.name));
    if (parsed) return dispatch(parsed, subcommand, arguments);
  }
  if (command.run == nullptr)
    return fail(ErrorCode::invalid_option, "a command is missing\n\n{}", app.help());
  return command.run(arguments);
}

}  // namespace

std::vector<std::string> alternatives(std::string_view text) {
  return CLI::detail::split(std::string(text), text.contains('|') ? '|' : ',');
}

CommandResult<> run_command_line(int count, const char* const* words) {
  const Command& root = root_command();
  CLI::App app(std::string(root.summary), std::string(root.name));
  app.get_formatter()->column_width(34);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.set_version_flag("--version", fmt::format("neutronc {}", version()), "Print the version and exit");
  declare(app, root);
  try {
    app.parse(count, words);
  } catch (const CLI::CallForHelp&) {
    return print(app.help());
  } catch (const CLI::CallForVersion& request) {
    return print(fmt::format("{}\n", request.what()));
  } catch (const CLI::ParseError& error) {
    std::string path = app.get_name();
    for (const CLI::App* level = &app; !level->get_subcommands().empty();) {
      level = level->get_subcommands().front();
      path += " " + level->get_name();
    }
    return fail(ErrorCode::invalid_option, "{}; see `{} --help`", error.what(), path);
  }
  Arguments arguments;
  return dispatch(app, root, arguments);
}

}  // namespace neutrond::cli
