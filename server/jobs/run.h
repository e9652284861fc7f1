#pragma once

#include <stop_token>

#include "server/jobs/job.h"

namespace neutrond::jobs {

/// Imports `input`, compiles or analyzes it, and gives a packed JobOutput. `run` gets the facts that belong
/// to this run alone. A failure has the evidence that compile() gives.
cache::OrFailure<cache::Parts> run_job(const JobSpec& spec, const Bytes& input,
                                       const Environment& environment, const ProgressFunction& progress,
                                       v1::Run& run, const std::stop_token& stop);

}  // namespace neutrond::jobs
