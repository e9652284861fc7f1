#pragma once

#include <cstdint>

#include "compiler/graph/graph.h"
#include "compiler/options.h"

namespace neutrond::fuzz {

/// Makes a few changes of the kinds that changing bytes seldom achieves: other sizes, arguments, operators
/// and wiring. The result may well be nonsense, and need not pass the verifier.
void mutate(Program& program, uint32_t seed);

/// A program chooses its own options, by the name of its first method, so that a file reproduces a fault.
Options options_for(const Program& program);

}  // namespace neutrond::fuzz
