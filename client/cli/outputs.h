#pragma once

#include <string>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/error.h"

namespace neutrond::cli {

struct Output {
  std::string path;
  Bytes contents;
};

/// Whether two paths name one regular file, or would once it is written.
bool same_file(const std::string& a, const std::string& b);

/// Refuses, before any time is spent, an output that cannot be written or that would replace an input or
/// another output. Empty paths are skipped.
Result<> check_outputs(const std::vector<std::string>& outputs, std::vector<std::string> inputs);

/// Writes every file beside its place, and only then renames them one by one. A failure changes no file.
/// A symbolic link is followed, and a device or a pipe is written in place.
Result<> write_outputs(const std::vector<Output>& outputs);

}  // namespace neutrond::cli
