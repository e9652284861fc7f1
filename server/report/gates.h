#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "neutrond/v1/service.pb.h"

namespace neutrond::report {

/// Refuses a gate that could never close, or that this daemon does not know.
Result<> validate(const v1::Gates& gates);

/// Fills `violations` and `unchecked` of `run`. `brief` is a report without its lists, and `whole` the same
/// with them, serialized. Few gates need that, and only they pay for parsing it.
void check_gates(const v1::Gates& gates, const v1::Report& brief, const Bytes& whole, v1::Run& run);

/// Whether a gate failed that less scratch memory could open.
bool lacks_scratch(const v1::Run& run);

}  // namespace neutrond::report
