#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/admission/usage.h"
#include "server/toolchain/limits.h"
#include "server/toolchain/toolchain.h"

namespace neutrond {

class RunSlots;

struct ToolchainSettings {
  /// Python interpreters, each with one eIQ Neutron SDK installed: paths, or names to find in PATH.
  std::vector<std::string> sdk_interpreters;
  ConverterLimits limits;
  /// Where runs get their private directories. Empty means the system's temporary directory.
  std::string work_directory;
};

/// The toolchains of one daemon: `reference`, and a `neutron` for each SDK. Immutable, and thread-safe.
class Toolchains {
 public:
  /// Asks each SDK for its version and targets, and converts nothing. Fails if any SDK is unusable.
  static Result<Toolchains> probe(const ToolchainSettings& settings);

  /// `name` is "reference", "neutron", "neutron@VERSION", or empty for the default. VERSION may leave
  /// out trailing parts ("3.2") while one SDK matches. The result lives as long as this set.
  Result<const Toolchain*> select(std::string_view name) const;

  /// `reference` first, then the SDKs in the order given.
  std::vector<ToolchainInfo> list() const;
  /// Adds each account's converter runs.
  void describe(UsageByAccount& usage) const;

 private:
  std::shared_ptr<RunSlots> slots_;
  std::vector<std::unique_ptr<Toolchain>> toolchains_;
};

/// `options` with the toolchain's rules filled in, for analyze() and for request keys. Refuses a target
/// or a converter option that the toolchain lacks. compile() calls this itself.
Result<Options> options_for(const ToolchainInfo& toolchain, Options options);

}  // namespace neutrond
