#pragma once

#include "server/jobs/compile/converter.h"

namespace neutrond::jobs {

/// A tar archive with which NXP, or anyone who has the SDK, can repeat the run without neutrond. Of the
/// client's model it holds only this partition, with its weights and without its names.
Bytes reproduction_bundle(const ConverterFailure& failure, const ToolchainInfo& toolchain,
                          const Options& options);

}  // namespace neutrond::jobs
