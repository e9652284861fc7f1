#pragma once

#include <string>

#include "server/toolchain/toolchain.h"

namespace neutrond::jobs {

struct Incident {
  Bytes litert_model;
  std::string what;  // What the converter did.
  std::string log;
};

/// A tar archive with which NXP, or anyone who has the SDK, can repeat the run without neutrond. Of the
/// client's model it holds only this partition, with its weights and without its names.
Bytes reproduction_bundle(const Incident& incident, const ToolchainInfo& toolchain, const Options& options);

}  // namespace neutrond::jobs
