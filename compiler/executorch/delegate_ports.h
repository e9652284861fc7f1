#pragma once

#include <optional>

#include "compiler/graph/graph.h"

namespace neutrond {

/// How many of a call's `arguments` are outputs, if the backend is one whose payloads we can ask.
/// The call itself does not say.
std::optional<size_t> output_count_in_payload(const Delegate& delegate, size_t arguments);

}  // namespace neutrond
