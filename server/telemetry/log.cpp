#include "server/telemetry/log.h"

#include <spdlog/logger.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <nlohmann/json.hpp>

namespace neutrond::telemetry {
namespace {

spdlog::logger& logger() {
  // Never destroyed, because gRPC's threads may log while the process exits.
  static spdlog::logger* const instance = [] {
    auto* made = new spdlog::logger("neutrond", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})", spdlog::pattern_time_type::utc);
    return made;
  }();
  return *instance;
}

spdlog::level::level_enum level_of(Severity severity) {
  switch (severity) {
    case Severity::debug: return spdlog::level::debug;
    case Severity::info: return spdlog::level::info;
    case Severity::warning: return spdlog::level::warn;
    case Severity::error: return spdlog::level::err;
  }
  std::unreachable();
}

/// In ASCII, so that a client's text cannot steer the terminal of whoever reads the log.
std::string json_text(const nlohmann::json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

}  // namespace

void set_least_severity(Severity severity) { logger().set_level(level_of(severity)); }

void log(Severity severity, std::string_view event, std::initializer_list<Field> fields) {
  if (!logger().should_log(level_of(severity))) return;
  std::string members = "\"event\":" + json_text(event);
  for (const auto& [name, value] : fields) {
    const std::string text = std::visit([](auto item) { return json_text(item); }, value);
    if (text != R"("")") members += fmt::format(R"(,"{}":{})", name, text);
  }
  logger().log(level_of(severity), spdlog::string_view_t(members));
}

}  // namespace neutrond::telemetry
