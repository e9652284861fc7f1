#include "common/base/quantities.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>
#include <span>

#include "common/base/text.h"

namespace neutrond {
namespace {

struct Unit {
  std::string_view name;
  double factor;
};

std::optional<int64_t> scaled(std::string_view text, std::span<const Unit> units, double most) {
  text = trimmed_text(text);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  if (error != std::errc{}) return std::nullopt;

  std::string name(trimmed_text({end, text.end()}));
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto unit = std::ranges::find(units, name, &Unit::name);
  if (unit == units.end()) return std::nullopt;
  number *= unit->factor;
  if (!(number >= 0 && number <= most)) return std::nullopt;
  return std::llround(number);
}

}  // namespace

Result<int64_t> parse_size(std::string_view text) {
  static constexpr Unit kUnits[] = {{"", 1},       {"b", 1},        {"kb", 1e3},   {"mb", 1e6},
                                    {"gb", 1e9},   {"tb", 1e12},    {"k", 0x1p10}, {"kib", 0x1p10},
                                    {"m", 0x1p20}, {"mib", 0x1p20}, {"g", 0x1p30}, {"gib", 0x1p30},
                                    {"t", 0x1p40}, {"tib", 0x1p40}};
  if (const auto bytes = scaled(text, kUnits, 0x1p50)) return *bytes;
  return fail(ErrorCode::invalid_option, "'{}' is not a size such as 4096, 64KiB or 2GiB", text);
}

Result<std::chrono::milliseconds> parse_duration(std::string_view text) {
  static constexpr Unit kUnits[] = {{"", 1e3},    {"ms", 1},    {"s", 1e3},   {"m", 6e4},
                                    {"min", 6e4}, {"h", 3.6e6}, {"d", 8.64e7}};
  constexpr double kTenYears = 3650 * 8.64e7;
  if (const auto count = scaled(text, kUnits, kTenYears)) return std::chrono::milliseconds(*count);
  return fail(ErrorCode::invalid_option, "'{}' is not a time such as 30 (seconds), 250ms, 10m or 14d", text);
}

Result<std::chrono::nanoseconds> parse_short_duration(std::string_view text) {
  static constexpr Unit kUnits[] = {{"us", 1e3}, {"\u00b5s", 1e3}, {"\u03bcs", 1e3}, {"ms", 1e6}, {"s", 1e9}};
  if (const auto count = scaled(text, kUnits, 0x1p60)) return std::chrono::nanoseconds(*count);
  return fail(ErrorCode::invalid_option, "'{}' is not a time with its unit, such as 500us, 20ms or 1.5s",
              text);
}

Result<int64_t> parse_count(std::string_view text, int64_t least, int64_t most) {
  text = trimmed_text(text);
  int64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error == std::errc{} && end == text.end() && count >= least && count <= most) return count;
  return fail(ErrorCode::invalid_option, "'{}' is not a whole number from {} to {}", text, least, most);
}

std::string size_text(int64_t bytes) {
  if (std::abs(bytes) < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  double number = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; std::abs(number) >= 1024 && unit + 1 < kUnits.size(); ++unit) number /= 1024;
  return fmt::format("{:.1f} {}", number, kUnits[unit]);
}

std::string duration_text(std::chrono::duration<double> duration) {
  const double seconds = duration.count();
  if (seconds < 1) return fmt::format("{:.{}f} ms", seconds * 1e3, seconds < 0.01 ? 1 : 0);
  if (seconds < 120) return fmt::format("{:.{}f} s", seconds, seconds < 10 ? 2 : 0);
  if (seconds < 7200) return fmt::format("{:.0f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace neutrond
