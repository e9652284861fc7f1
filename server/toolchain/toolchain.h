#pragma once

#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "compiler/options.h"

namespace neutrond {

struct ToolchainInfo {
  std::string name;  // "reference" or "neutron@3.2.0". Toolchains::select() takes it.
  /// The version of the SDK's distribution, in full. Empty for `reference`.
  std::string version;
  /// The version whose rules apply. Unset for `reference`, which follows the newest.
  std::optional<Version> sdk;
  /// Changes whenever the output may: the version and a digest of the SDK's files. For cache keys.
  std::string identity;
  std::string backend;               // The backend id of its payloads.
  std::vector<std::string> targets;  // Those that both the toolchain and neutrond can compile for.

  /// Whether its payloads hold NXP's microcode. Otherwise they are for a host.
  bool for_board() const { return sdk.has_value(); }
};

/// What one run of a toolchain left behind. Nothing in it has been checked yet.
struct Conversion {
  Bytes model;
  std::string kernel_selection;  // C source, if the options asked for it.
  std::string log;               // What the converter printed: all of it when profiling, else its end.
  /// Set if the converter crashed, hung or broke a limit. Then only `log` is meaningful.
  std::optional<std::string> fault;
};

/// Turns a partition's LiteRT model into what its payload is made from. Safe to use from any thread.
class Toolchain {
 public:
  virtual ~Toolchain() = default;

  virtual const ToolchainInfo& info() const = 0;

  /// How many runs make progress at once. Further calls wait for their account's turn.
  virtual int parallelism() const = 0;

  /// Blocks until the run has ended and left nothing behind. An error means that the run was cancelled
  /// or could not start; the converter's own failures are a Conversion::fault.
  virtual Result<Conversion> convert(const Bytes& litert_model, const std::string& target,
                                     const ConverterOptions& options, const std::string& account,
                                     std::stop_token stop) const = 0;

  /// Merges the partitions' kernel selection files into the one that firmware compiles.
  virtual Result<std::string> merge_kernel_selections(std::span<const std::string> files,
                                                      const std::string& account,
                                                      std::stop_token stop) const = 0;
};

}  // namespace neutrond
