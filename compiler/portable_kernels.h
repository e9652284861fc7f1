#pragma once

#include <optional>
#include <string>

#include "compiler/executorch/writer.h"

namespace neutrond {

/// A warning, if the CPU must run a kernel on a dim order that ExecuTorch's portable kernels mishandle.
/// The source program has that fault too, but its author may never have run it.
std::optional<std::string> warn_of_dim_orders(const Graph& method, const MethodNeeds& needs);

}  // namespace neutrond
