#include "compiler/target/target.h"

#include <algorithm>
#include <ranges>

namespace neutrond {

Result<Target> find_target(std::string_view chip, std::optional<Version> sdk) {
  for (const Target& target : kTargets | std::views::reverse) {
    if (target.chip == chip && (!sdk || target.rules <= *sdk)) return target;
  }
  const Target* oldest = std::ranges::find(kTargets, chip, &Target::chip);
  if (oldest == std::end(kTargets)) {
    return fail(ErrorCode::invalid_option, "unknown target '{}'; the only target is {}", chip,
                kTargets[0].chip);
  }
  return fail(ErrorCode::toolchain_unavailable,
              "eIQ Neutron SDK {} is too old: its converter has limits that neutrond does not hold. "
              "Install SDK {} or later",
              sdk->text(), oldest->rules.text());
}

}  // namespace neutrond
