#pragma once

#include <stop_token>

#include "server/jobs/bulletin.h"
#include "server/jobs/order.h"
#include "server/jobs/product.h"

namespace neutrond::jobs {

/// Imports `input`, and compiles or analyzes it. `run` gets the facts that belong to this run alone.
Result<Product> produce(const Order& order, const Bytes& input, const Environment& environment,
                        Bulletin& bulletin, v1::Run& run, const std::stop_token& stop);

}  // namespace neutrond::jobs
