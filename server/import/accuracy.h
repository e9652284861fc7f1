#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/graph/graph.h"
#include "neutrond/v1/report.pb.h"

namespace neutrond {

/// An imported program holds a method's serialized v1::Accuracy as named data, under this and its name.
inline constexpr std::string_view kAccuracyKeyPrefix = "neutrond.accuracy/";

struct Measurements {
  std::vector<v1::Accuracy> methods;  // In the program's order.
  std::vector<std::string> warnings;
};

/// Takes the quantizer's measurements out of a program, so that they never reach a board. They may be
/// hostile: one that is unsound or too large leaves only a warning.
Measurements take_accuracy(Program& program);

/// The nodes whose arithmetic the quantizer keeps in float on purpose, as "METHOD/NODE". The compiler could
/// round many of them, and must be told not to.
std::vector<std::string> nodes_kept_in_float(const Program& program, const Measurements& measurements);

}  // namespace neutrond
