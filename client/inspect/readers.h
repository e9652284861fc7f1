#pragma once

#include "client/inspect/inspect.h"

namespace neutrond::inspect {

/// Reads only what the file declares, so it also explains programs that the compiler would refuse.
Result<Inspection> inspect_program(const Bytes& file);

/// An operand's tensor is empty unless the payload is the reference toolchain's.
Result<Partition> inspect_payload(const Bytes& bytes);

}  // namespace neutrond::inspect
