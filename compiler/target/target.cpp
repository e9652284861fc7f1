#include "compiler/target/target.h"

#include <array>
#include <charconv>

namespace neutrond {

std::optional<SdkVersion> SdkVersion::parse(std::string_view text) {
  std::array<int, 3> parts{};
  size_t count = 0;
  const char* at = text.data();
  const char* end = at + text.size();
  while (count < parts.size()) {
    const auto [next, error] = std::from_chars(at, end, parts[count]);
    if (error != std::errc() || parts[count] < 0) break;
    ++count;
    if (next == end || *next != '.') break;
    at = next + 1;
  }
  if (count < 2) return std::nullopt;
  return SdkVersion{parts[0], parts[1], count == 3 ? parts[2] : 0};
}

std::string SdkVersion::text() const { return fmt::format("{}.{}.{}", major, minor, patch); }

Result<Target> find_target(std::string_view chip, std::optional<SdkVersion> sdk) {
  if (chip != "imxrt700") {
    return fail(ErrorCode::invalid_option, "unknown target '{}'; the only target is imxrt700", chip);
  }
  const SdkVersion version = sdk.value_or(kNewestSdk);
  if (version < kOldestSdk) {
    return fail(ErrorCode::toolchain_unavailable,
                "eIQ Neutron SDK {} is too old: its converter has limits that neutrond does not hold. "
                "Install SDK {} or later",
                version.text(), kOldestSdk.text());
  }
  Target target{.chip = std::string(chip), .rules = version < kNewestSdk ? kOldestSdk : kNewestSdk};
  if (target.rules == kOldestSdk) {
    target.softmax_channel_multiple = target.macs;
    target.has_newer_operators = false;
  }
  if (SdkVersion{version.major, version.minor, 0} > kNewestSdk) {
    target.warning =
        fmt::format("eIQ Neutron SDK {} is newer than any that neutrond knows; the rules of {}.{} apply",
                    version.text(), kNewestSdk.major, kNewestSdk.minor);
  }
  return target;
}

}  // namespace neutrond
