#pragma once

#include <optional>
#include <vector>

#include "compiler/fit/timeline.h"

namespace neutrond::fit {

/// Squeeze-excite scales a tensor by a function of its own mean, so no band of rows can go on until the whole
/// tensor has been made. If its layers run twice, nothing has to hold it: the first run can go by channels,
/// each with its mean, and the second by rows.
struct Repeated {
  Network network;              // It has all the tensors of the original, under their ids.
  std::vector<bool> is_repeat;  // By step.
  std::vector<int> cuts;        // Where each cut of the original lies,
  std::vector<bool> is_shared;  // and whether both networks hold the same tensors there.
};

/// Nothing, if the network has no such place.
std::optional<Repeated> repeat_squeezed_layers(const Network& network, const Timeline& timeline);

}  // namespace neutrond::fit
