#include <fmt/format.h>

#include "client/cli/syntax.h"
#include "client/cli/terminal.h"

namespace neutrond::cli {
namespace {

/// Where no word is offered, the shell completes file names.
constexpr std::string_view kScript = R"script(_neutronc() {{
  local typed=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD-1]}} command=neutronc offers word i
  for ((i = 1; i < COMP_CWORD; i++)); do
    word=${{COMP_WORDS[i]}}
    case "$command.$word" in {paths}) command=$command.$word ;; esac
  done
  case "$command $previous $typed" in
{cases}  esac
  COMPREPLY=($(compgen -W "$offers" -- "$typed"))
}}
complete -o default -F _neutronc neutronc
)script";

void add_cases(const Command& command, const std::string& path, std::vector<std::string>& paths,
               std::string& cases) {
  const auto offer = [&](std::string_view pattern, const std::vector<std::string>& words) {
    cases += fmt::format("    \"{} \"{}) offers=\"{}\" ;;\n", path, pattern, fmt::join(words, " "));
  };
  paths.push_back(path);
  std::vector<std::string> flags{"--help"};
  for (const FlagGroup& group : command.groups) {
    for (const Flag& flag : group.flags) {
      flags.push_back(alternatives(flag.names).back());
      if (flag.value_name.contains('|'))
        offer(fmt::format("\"{} \"*", flags.back()), alternatives(flag.value_name));
    }
  }
  offer("*\" -\"*", flags);

  std::vector<std::string> names;
  for (const Command& subcommand : command.subcommands) {
    names.emplace_back(subcommand.name);
    add_cases(subcommand, path + "." + names.back(), paths, cases);
  }
  if (!names.empty()) offer("*", names);
}

}  // namespace

CommandResult<> print_completion(const Arguments& arguments) {
  const std::string& shell = arguments.operands.front();
  if (shell != "bash" && shell != "zsh") {
    return fail(ErrorCode::invalid_option, "there is completion for bash and zsh, but not for '{}'", shell);
  }
  std::vector<std::string> paths;
  std::string cases;
  add_cases(root_command(), "neutronc", paths, cases);
  return print((shell == "zsh" ? "autoload -U +X bashcompinit && bashcompinit\n" : "") +
               fmt::format(kScript, fmt::arg("paths", fmt::join(paths, "|")), fmt::arg("cases", cases)));
}

}  // namespace neutrond::cli
