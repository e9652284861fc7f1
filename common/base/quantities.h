#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/error.h"

// Numbers as people write them in flags and files. Errors are `invalid_option`.
namespace neutrond {

/// "4096", "64KiB", "1.5 MB". K, M and G alone are powers of 1024.
Result<int64_t> parse_size(std::string_view text);

/// "30" and "0.5" are seconds; "250ms", "30s", "10m", "2h" and "14d" name their unit.
Result<std::chrono::milliseconds> parse_duration(std::string_view text);

/// "500us", "20ms", "1.5s". The unit is needed: whoever writes 20 may mean either of the last two.
Result<std::chrono::nanoseconds> parse_short_duration(std::string_view text);

/// A whole number from `least` to `most`.
Result<int64_t> parse_count(std::string_view text, int64_t least, int64_t most);

/// "812 B", "3.4 MiB"
std::string size_text(int64_t bytes);

/// "4.2 ms", "1.50 s", "12 min"
std::string duration_text(std::chrono::duration<double> duration);

}  // namespace neutrond
