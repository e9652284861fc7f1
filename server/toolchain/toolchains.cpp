#include "server/toolchain/toolchains.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "common/base/text.h"
#include "common/formats/pte/cpu_kernels.h"
#include "common/host/process.h"
#include "server/toolchain/neutron.h"
#include "server/toolchain/reference.h"

namespace neutrond {
namespace {

/// Python's packaging writes NXP's "+0X0bcd547b" in lower case.
bool same_version(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, [](uint8_t x, uint8_t y) { return std::tolower(x) == std::tolower(y); });
}

/// "3.2" begins "3.2.1", and not "3.20.0".
bool begins_version(std::string_view start, std::string_view version) {
  return version.size() > start.size() && same_version(start, version.substr(0, start.size())) &&
         (version[start.size()] == '.' || version[start.size()] == '+');
}

std::string names_of(const std::vector<const Toolchain*>& toolchains) {
  std::vector<std::string_view> names;
  names.reserve(toolchains.size());
  for (const Toolchain* toolchain : toolchains) names.push_back(toolchain->info().name);
  return fmt::format("{}", fmt::join(names, ", "));
}

Result<> check_profiling(const ToolchainInfo& toolchain, const Options& options) {
  if (toolchain.sdk < kFirstProfilingSdk) {
    return fail(
        ErrorCode::invalid_option,
        "profiling needs eIQ Neutron SDK {} or later, and the toolchain is {}. ExecuTorch's profiling "
        "runtime does not link with an older driver; upgrade the SDK, or compile without profiling",
        kFirstProfilingSdk.text(), toolchain.name);
  }
  if (options.executorch && *options.executorch < kFirstProfilingExecuTorch) {
    return fail(ErrorCode::invalid_option,
                "profiling needs ExecuTorch {} or later, and the firmware has {}, which logs no NPU events",
                kFirstProfilingExecuTorch.text(), options.executorch->text());
  }
  return {};
}

}  // namespace

Result<Toolchains> Toolchains::probe(const ToolchainSettings& settings) {
  const int runs = settings.limits.parallel_runs;
  Toolchains result;
  result.slots_ = std::make_shared<RunSlots>(runs > 0 ? runs : usable_cores());
  result.toolchains_.push_back(make_reference_toolchain());
  for (const std::string& interpreter : settings.sdk_interpreters) {
    auto sdk = make_neutron_toolchain(interpreter, settings, result.slots_);
    if (!sdk) {
      return fail(ErrorCode::toolchain_unavailable, "cannot use the SDK in '{}': {}", interpreter,
                  sdk.error().message);
    }
    const ToolchainInfo& info = (*sdk)->info();
    const auto namesake = std::ranges::find_if(
        result.toolchains_, [&](const auto& other) { return same_version(other->info().name, info.name); });
    if (namesake == result.toolchains_.end()) {
      result.toolchains_.push_back(*std::move(sdk));
    } else if ((*namesake)->info().identity != info.identity) {
      return fail(
          ErrorCode::toolchain_unavailable,
          "the SDK in '{}' has the version of another, {}, and different files. No request could tell "
          "them apart; give only one",
          interpreter, info.version);
    }
  }
  return result;
}

Result<const Toolchain*> Toolchains::select(std::string_view name) const {
  std::vector<const Toolchain*> sdks;
  for (const auto& toolchain : toolchains_) {
    if (same_version(toolchain->info().name, name)) return toolchain.get();
    if (toolchain->info().for_board()) sdks.push_back(toolchain.get());
  }
  if (name.empty() && sdks.empty()) return toolchains_.front().get();

  constexpr size_t kMaxShown = 100;
  const std::string shown = terminal_line(name.substr(0, kMaxShown));
  const bool any_sdk = name.empty() || name == "neutron";
  if (!any_sdk && !name.starts_with("neutron@")) {
    return fail(ErrorCode::invalid_option,
                "unknown toolchain '{}'; choose reference, neutron or neutron@VERSION", shown);
  }
  if (sdks.empty()) {
    return fail(
        ErrorCode::toolchain_unavailable,
        "the toolchain {} needs NXP's eIQ Neutron SDK, and this daemon has none. Install eiq-neutron-sdk "
        "in a Python environment, and name its interpreter with neutrond --sdk PYTHON or in NEUTROND_SDK",
        shown);
  }
  std::vector<const Toolchain*> matches = sdks;
  std::erase_if(matches,
                [&](const Toolchain* sdk) { return !any_sdk && !begins_version(name, sdk->info().name); });
  if (matches.size() == 1) return matches.front();
  if (matches.empty()) {
    return fail(ErrorCode::toolchain_unavailable,
                "this daemon does not have {}; it has {}. Add that SDK with neutrond --sdk PYTHON", shown,
                names_of(sdks));
  }
  return fail(
      ErrorCode::toolchain_unavailable,
      "this daemon has several SDKs, and microcode must match the firmware's. Name one with --toolchain: {}",
      names_of(matches));
}

std::vector<ToolchainInfo> Toolchains::list() const {
  std::vector<ToolchainInfo> infos;
  infos.reserve(toolchains_.size());
  for (const auto& toolchain : toolchains_) infos.push_back(toolchain->info());
  return infos;
}

void Toolchains::describe(UsageByAccount& usage) const { slots_->describe(usage); }

Result<Options> options_for(const ToolchainInfo& toolchain, Options options) {
  if (toolchain.sdk) options.sdk = toolchain.sdk;
  options.for_board = toolchain.for_board();
  RETURN_IF_ERROR(find_target(options.target, options.sdk));
  if (std::ranges::find(toolchain.targets, options.target) == toolchain.targets.end()) {
    return fail(ErrorCode::toolchain_unavailable, "{} does not have the target {}; it has {}", toolchain.name,
                options.target, fmt::join(toolchain.targets, ", "));
  }
  const ConverterOptions& converter = options.converter;
  if (toolchain.for_board()) {
    if (converter.use_profiling) RETURN_IF_ERROR(check_profiling(toolchain, options));
    return options;
  }
  for (const auto& [wanted, feature] : {std::pair{converter.fetch_constants_to_sram, "weight streaming"},
                                        std::pair{converter.dump_kernel_selection_code, "kernel selection"},
                                        std::pair{converter.use_profiling, "profiling"}}) {
    if (wanted) {
      return fail(ErrorCode::invalid_option,
                  "{} is a feature of NXP's converter, and needs the neutron toolchain", feature);
    }
  }
  return options;
}

}  // namespace neutrond
