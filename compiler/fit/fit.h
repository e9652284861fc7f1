#pragma once

#include <optional>
#include <span>

#include "compiler/partition/place.h"
#include "compiler/report.h"

// Lowers the RAM that a program needs. Nothing here changes a number that it computes.
namespace neutrond::fit {

/// Reorders the operators of each partition, and the CPU's nodes around the partitions, where that lowers the
/// peak. It costs nothing at run time.
void order_for_memory(partition::Placed& placed, const Options& options);

struct Method {
  Graph simplified;
  partition::Placed placed;  // With its CPU calls as they will be.
};

/// Changes the partitions so that the program meets `options.ram` at the least cost in time, or else needs as
/// little as it can. Returns nothing, and changes nothing, if the program fits as it is.
Result<std::optional<FittingReport>> fit_to_budget(std::span<Method> methods, const Options& options,
                                                   const Target& target);

}  // namespace neutrond::fit
