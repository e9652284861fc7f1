#pragma once

#include <string>
#include <vector>

#include "compiler/graph/graph.h"

namespace neutrond {

struct Sample {
  std::string name;  // An operator, "rewrite ID", or "rewrite ID, CASE".
  Program program;
};

/// Small programs that between them use every LiteRT operator and every rewrite. With the newest rules,
/// each is one partition and leaves nothing on the CPU.
std::vector<Sample> operator_samples();

}  // namespace neutrond
