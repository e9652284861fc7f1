#pragma once

#include "compiler/litert/model.h"

namespace neutrond::litert {

/// LiteRT's memory planner lets ADD, SUB, MUL and SOFTMAX overwrite an input that nothing else reads. It
/// miscounts the readers behind a reshape of another in-place result, and destroys a live tensor. This puts
/// a copy there, so that `reference` programs compute right numbers on a host. A board does not run LiteRT,
/// and would only pay for the copy.
void protect_from_in_place_operators(Model& model);

}  // namespace neutrond::litert
