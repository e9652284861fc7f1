#pragma once

#include "common/base/error.h"
#include "compiler/graph/graph.h"

namespace neutrond {

/// Gives each method the names and the state that its v1::Interface, among the named data, describes. It
/// fails if that does not fit the method: a program whose state went unnoticed would compute nonsense.
Result<> take_interfaces(Program& program);

}  // namespace neutrond
