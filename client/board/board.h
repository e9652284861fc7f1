#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/inspect/inspect.h"

namespace neutrond::board {

/// What a board's firmware was built with. docs/boards.md describes the file.
struct Profile {
  std::string name;
  std::string sdk;         // "3.2.0", or with its build: "3.2.1+0X0bcd547b".
  std::string executorch;  // "1.4.1"
  int64_t program_bytes = 0;
  int64_t method_pool_bytes = 0;
  int64_t temp_pool_bytes = 0;
  /// Unset if the firmware links all the kernels of its ExecuTorch release.
  std::optional<std::vector<std::string>> kernels;
  bool weight_streaming = false;
  /// Set if the firmware copies a method's inputs, or its outputs, through a buffer of its own.
  std::optional<int64_t> input_bytes;
  std::optional<int64_t> output_bytes;
};

/// The name of the one profile that comes with neutronc: that of NXP's model runner firmware.
inline constexpr std::string_view kModelRunner = "model-runner";
Result<Profile> model_runner_profile();

/// Errors are `invalid_option`, and begin with `file_name`.
Result<Profile> parse_profile(std::string_view text, std::string_view file_name);

/// The toolchain to ask for when compiling for this board: "neutron@" and the profile's SDK. `requested`
/// is the user's own choice, or empty. One that cannot serve the board is an `invalid_option`.
Result<std::string> toolchain_for(const Profile& profile, std::string_view requested);

struct Verdict {
  /// Each is a reason not to flash the file: what is wrong, and what to do.
  std::vector<std::string> mismatches;
  /// What the file does not tell, and so could not be checked.
  std::vector<std::string> unchecked;

  bool fits() const { return mismatches.empty(); }
};

/// `compiled_with` is the SDK's version if the caller has just compiled the file, and otherwise empty.
Verdict check(const Profile& profile, const inspect::Inspection& file, std::string_view compiled_with = {});

/// For a terminal, ending in a newline.
std::string to_text(const Profile& profile, const Verdict& verdict);

/// inspect::to_json(file), with the verdict under "board".
std::string to_json(const Profile& profile, const Verdict& verdict, const inspect::Inspection& file);

}  // namespace neutrond::board
