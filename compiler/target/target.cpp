#include "compiler/target/target.h"

namespace neutrond {

Result<Target> find_target(std::string_view chip, std::optional<Version> sdk) {
  if (chip != "imxrt700") {
    return fail(ErrorCode::invalid_option, "unknown target '{}'; the only target is imxrt700", chip);
  }
  const Version version = sdk.value_or(kNewestSdk);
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
  if (Version{version.major, version.minor, 0} > kNewestSdk) {
    target.warning =
        fmt::format("eIQ Neutron SDK {} is newer than any that neutrond knows; the rules of {}.{} apply",
                    version.text(), kNewestSdk.major, kNewestSdk.minor);
  }
  return target;
}

}  // namespace neutrond
