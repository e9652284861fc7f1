#pragma once

#include "compiler/executorch/writer.h"
#include "compiler/partition/place.h"
#include "compiler/report.h"

namespace neutrond {

/// Describes the last of the report's methods. `original` is the method as the user sent it, and `placed`
/// came from `simplified`.
void describe(const Graph& original, const Graph& simplified, const partition::Placed& placed,
              const MethodNeeds& needs, Report& report);

}  // namespace neutrond
