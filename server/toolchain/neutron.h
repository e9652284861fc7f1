#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/admission/run_slots.h"
#include "server/toolchain/toolchains.h"

namespace neutrond {

/// Probes the SDK in one Python interpreter, and returns the toolchain that runs it.
Result<std::unique_ptr<Toolchain>> make_neutron_toolchain(const std::string& interpreter,
                                                          const ToolchainSettings& settings,
                                                          std::shared_ptr<RunSlots> slots);

/// The script that calls the SDK. It also runs by itself.
std::string_view worker_script();

/// The words after `python worker.py --output FILE` that convert the file `model`.
std::vector<std::string> convert_arguments(const std::string& model, const std::string& target,
                                           const ConverterOptions& options);

/// The last lines of a log, set off to follow a sentence about a failure. Empty for an empty log.
std::string log_excerpt(std::string_view log);

}  // namespace neutrond
