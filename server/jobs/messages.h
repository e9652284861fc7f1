#pragma once

#include "neutrond/v1/service.pb.h"
#include "server/jobs/compile/compile.h"

// The compiler's structs as protobuf messages. Text from a model becomes valid UTF-8 on the way.
namespace neutrond::jobs {

v1::Report to_message(const Report& report);
v1::Report to_message(const Compiled& compiled);
v1::Toolchain to_message(const ToolchainInfo& toolchain);

}  // namespace neutrond::jobs
