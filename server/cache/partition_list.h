#pragma once

#include <span>
#include <vector>

#include "server/cache/cache.h"

// A request's entry ends in a part that names the partition entries it was made from, so that they are purged
// with it. Otherwise a bad result would be put together again from the same bad conversions.
namespace neutrond::cache {

Bytes partition_list(std::span<const Digest> keys);

/// Empty for an entry that has no such part.
std::vector<Digest> listed_partitions(const Parts& parts);

}  // namespace neutrond::cache
