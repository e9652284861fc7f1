#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>
#include <variant>

namespace neutrond::telemetry {

enum class Severity { debug, info, warning, error };

using Field = std::pair<std::string_view, std::variant<std::string_view, int64_t, double>>;

void set_least_severity(Severity severity);

/// Writes one JSON object on one line of standard error, leaving out empty fields. Thread-safe.
void log(Severity severity, std::string_view event, std::initializer_list<Field> fields = {});

}  // namespace neutrond::telemetry
