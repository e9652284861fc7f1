#pragma once

#include <vector>

#include "compiler/litert/network.h"

namespace neutrond::litert {

/// The orders in which a step reads all its inputs and writes its output.
struct StepLayout {
  Axes in;
  Axes out;

  friend bool operator==(const StepLayout&, const StepLayout&) = default;
};

/// Lets each Dense step read past the reshapes before it. Its weights can then follow the layout of the
/// tensor that was flattened, which needs no transpose.
void fold_flattens(Network& network);

/// A layout for each step, chosen to minimise the bytes transposed. A tensor is transposed once for each
/// order in which it is read but not written.
std::vector<StepLayout> choose_layouts(const Network& network);

}  // namespace neutrond::litert
