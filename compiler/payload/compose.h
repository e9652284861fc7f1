#pragma once

#include <vector>

#include "compiler/payload/conversion.h"
#include "compiler/report.h"

namespace neutrond {

/// What comes before the .tflite file in a reference payload.
Result<std::vector<uint8_t>> reference_header(const PartitionReport& partition);

/// `accepted` must come from this partition's LiteRT model.
Result<Bytes> neutron_payload(const PartitionReport& partition, const Accepted& accepted);

}  // namespace neutrond
