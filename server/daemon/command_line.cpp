#include "server/daemon/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "common/host/build_id.h"
#include "common/host/files.h"
#include "common/host/process.h"
#include "server/daemon/toml_files.h"

namespace neutrond::startup {
namespace {

constexpr const char* kFooter =
    R"(Each setting is also a variable (NEUTROND_CACHE_DIR) and a key of the configuration file (cache-dir).
A SIZE is 4096, 64KiB or 2GiB. A TIME is seconds, or 250ms, 10m, 14d.

Examples:
  neutrond --listen unix:/tmp/neutrond.sock --cache-dir ~/neutrond-cache
  neutrond --config /etc/neutrond/neutrond.toml
  neutrond --sdk ~/nxp-venv/bin/python --check-sdk)";

std::optional<SettingValue> from_environment(const Setting& setting) {
  std::string variable = "NEUTROND_";
  for (const char c : setting.name) variable += c == '-' ? '_' : static_cast<char>(std::toupper(c));
  const std::string value = environment_value(variable);
  if (value.empty()) return std::nullopt;
  return SettingValue{
      variable, setting.form == Setting::Form::programs ? environment_list(variable) : std::vector{value}};
}

void declare(CLI::App& app, const Setting& setting) {
  const std::string flag = fmt::format("--{}", setting.name);
  const std::string help = setting.default_value.empty()
                               ? std::string(setting.help)
                               : fmt::format("{} [{}]", setting.help, setting.default_value);
  CLI::Option* option =
      setting.form == Setting::Form::toggle
          ? app.add_flag(flag, help)
          : app.add_option(flag, CLI::callback_t(), help)->type_name(std::string(setting.value_name));
  option->group(std::string(setting.group))->take_all();
}

Result<Settings> resolve(const CLI::App& app, const SettingValues& file) {
  Settings settings;
  for (const Setting& setting : settings_table()) {
    const std::string flag = fmt::format("--{}", setting.name);
    SettingValue given{flag, app.get_option(flag)->results()};
    if (given.values.empty()) {
      if (auto variable = from_environment(setting)) {
        given = *std::move(variable);
      } else if (const auto key = file.find(setting.name); key != file.end()) {
        given = key->second;
      } else if (!setting.default_value.empty()) {
        given.values.emplace_back(setting.default_value);
      }
    }
    const bool is_path = setting.form == Setting::Form::path || setting.form == Setting::Form::programs;
    for (const std::string& value : given.values) {
      if (const auto applied = setting.apply(settings, is_path ? expand_home(value) : value); !applied) {
        return fail(ErrorCode::invalid_option, "{}: {}", given.origin, applied.error().message);
      }
    }
  }
  return settings;
}

}  // namespace

Result<Command> parse_command_line(int count, const char* const* words) {
  CLI::App app("Compiles ExecuTorch models for NXP's eIQ Neutron NPU, as a gRPC service.", "neutrond");
  app.footer(kFooter);
  app.set_version_flag("--version", fmt::format("neutrond {}", version()), "Print the version and exit");
  CLI::Option* configuration = app.add_option("--config", CLI::callback_t(), "A TOML file of settings")
                                   ->type_name("FILE")
                                   ->envname("NEUTROND_CONFIG");
  const CLI::Option* check =
      app.add_flag("--check-sdk")->description("Convert a sample of every operator with each SDK, and exit");
  const CLI::Option* sign =
      app.add_flag("--sign-redis-entries")
          ->description("Trust and sign what Redis holds from before there was a key, and exit");
  for (const Setting& setting : settings_table()) declare(app, setting);

  try {
    app.parse(count, words);
  } catch (const CLI::CallForHelp&) {
    return Command{.action = Command::Action::print, .text = app.help()};
  } catch (const CLI::CallForVersion& request) {
    return Command{.action = Command::Action::print, .text = fmt::format("{}\n", request.what())};
  } catch (const CLI::ParseError& error) {
    return fail(ErrorCode::invalid_option, "{}; see `neutrond --help`", error.what());
  }

  SettingValues file;
  if (*configuration) {
    ASSIGN_OR_RETURN(file, read_configuration(expand_home(configuration->results().front())));
  }
  ASSIGN_OR_RETURN(Settings settings, resolve(app, file));
  using enum Command::Action;
  return Command{*check ? check_sdk : *sign ? sign_redis_entries : serve, std::move(settings)};
}

}  // namespace neutrond::startup
