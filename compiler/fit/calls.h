#pragma once

#include "compiler/partition/place.h"

namespace neutrond::fit {

/// The same model with one tensor for equal constants, so that all bands of a layer read one set of weights
/// and scales.
litert::Model with_shared_constants(const litert::Model& model);

/// Replaces each delegate call with one for each value of Operator::call in its model. Bands that are alike
/// get equal models, which are converted and stored once. A model stays whole if a part would have more than
/// `max_ports` inputs or outputs. It drops the networks, which no longer follow the models.
void separate_calls(partition::Placed& placed, int64_t max_ports);

}  // namespace neutrond::fit
