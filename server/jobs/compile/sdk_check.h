#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include "server/toolchain/toolchain.h"

namespace neutrond::jobs {

/// Converts a sample of each operator and rewrite twice, with no cache. Gives `print` one line for each
/// sample and a summary. Returns whether every sample was taken whole and gave the same bytes both times.
Result<bool> check_sdk(const Toolchain& toolchain, const std::function<void(const std::string&)>& print,
                       const std::stop_token& stop = {});

}  // namespace neutrond::jobs
