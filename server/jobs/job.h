#pragma once

#include <bitset>
#include <string>

#include "neutrond/v1/service.pb.h"
#include "server/admission/access.h"
#include "server/jobs/compile/compile.h"
#include "server/jobs/environment.h"

namespace neutrond::jobs {

/// A client's job, checked, with its defaults filled in.
struct JobSpec {
  std::string tenant;
  std::string account;  // As in Caller.
  std::string label;
  bool edge_graph = false;  // Otherwise the input is a .pte.
  Digest input_digest;
  int64_t input_size = 0;

  const Toolchain* toolchain = nullptr;  // Null for an analysis.
  Options options;
  FailurePolicy policy;
  /// Bytes that differ whenever the options ask for something else.
  std::string canonical_options;

  v1::Gates gates;  // Checked for each reply, and so no part of the key.
  bool bypass_cache = false;
  std::bitset<v1::ArtifactKind_ARRAYSIZE> wanted;
  /// Made only of what may be public. Request adds the input's proof before it asks the cache.
  cache::Key key;

  bool is_analysis() const { return toolchain == nullptr; }
};

/// Refuses all that can be refused without seeing the input.
Result<JobSpec> check_job(const v1::Job& job, const Caller& caller, const Environment& environment);

/// Whether a result that is over the job's budgets for RAM should be compiled again.
bool may_be_fitted(const JobSpec& spec);
/// The same job with those budgets among its options, and so in its key.
JobSpec with_ram_budget(JobSpec spec);

}  // namespace neutrond::jobs
