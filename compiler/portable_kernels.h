#pragma once

#include "compiler/executorch/writer.h"

namespace neutrond {

/// Some of ExecuTorch's portable kernels fail on channels-last tensors, or silently give wrong numbers.
/// This makes each such CPU call work on contiguous copies. Returns whether there was one.
bool legalize_dim_orders(Graph& method, const MethodNeeds& needs);

}  // namespace neutrond
