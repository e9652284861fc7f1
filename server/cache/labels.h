#pragma once

#include <string_view>

#include "server/cache/fingerprint.h"
#include "server/cache/tiers.h"

namespace neutrond::cache {

/// Compares `now` with the label's record in `labels`, and replaces the record. A record holds only digests.
MissExplanation compare_and_remember(Tiers& labels, std::string_view tenant, std::string_view label,
                                     const Fingerprint& now);

}  // namespace neutrond::cache
