#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/host/sha256.h"

namespace neutrond {
struct Program;
}

namespace neutrond::cache {

struct ProgramDigests {
  /// Constants, initial state, quantization parameters and other backends' blobs: what training changes.
  Digest weights;
  /// Operators, their wiring and other arguments, and tensor types. Node names and source lines are left out.
  Digest graph;
};

/// `program` must be verified. Reads each constant once.
ProgramDigests digest_program(const Program& program);

/// What went into a compile, kept apart so that a miss can be explained.
struct Fingerprint {
  ProgramDigests program;
  std::string options;   // Any bytes that differ when the options do.
  std::string sdk;       // The toolchain's identity.
  std::string compiler;  // The daemon's build id.
};

enum class Change { weights, graph, options, sdk, compiler };

std::string_view name_of(Change change);

struct MissExplanation {
  bool seen_before = false;
  /// Since the label was last compiled. Empty if the entry was evicted or purged, or only names differ.
  std::vector<Change> changes;

  /// A clause for the user, such as "the weights and the SDK changed". Empty for a new label.
  std::string text() const;
};

}  // namespace neutrond::cache
