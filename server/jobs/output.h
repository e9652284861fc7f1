#pragma once

#include <optional>
#include <vector>

#include "neutrond/v1/service.pb.h"
#include "server/cache/cache.h"

namespace neutrond::jobs {

struct Artifact {
  v1::ArtifactKind kind = v1::ARTIFACT_KIND_UNSPECIFIED;
  std::optional<int> partition;
  Bytes bytes;
};

/// All that a job makes, which is the same for every caller.
struct JobOutput {
  /// The report without its methods, nodes and partitions, so that a hit need not parse those.
  v1::Report brief;
  std::vector<Artifact> artifacts;
};

/// The cache entry of a request. An artifact that is a slice of the first one is stored only there.
/// The layout needs no version, because a request's key holds the daemon's build id.
cache::Parts pack(const JobOutput& output);
Result<JobOutput> unpack(const cache::Parts& parts);

}  // namespace neutrond::jobs
