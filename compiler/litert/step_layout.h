#pragma once

#include <optional>

#include "compiler/litert/layout.h"

namespace neutrond::litert {

/// The layout of a step that comes closest to reading its inputs in `order`. Nothing, if the step is a
/// reshape that would have to move bytes.
std::optional<StepLayout> layout_reading(const Tensors& tensors, const Step& step, const Axes& order);

/// The same for writing its output in `order`.
std::optional<StepLayout> layout_writing(const Tensors& tensors, const Step& step, const Axes& order);

}  // namespace neutrond::litert
