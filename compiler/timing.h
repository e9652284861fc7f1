#pragma once

#include <string_view>
#include <unordered_map>

#include "compiler/partition/place.h"
#include "compiler/report.h"

namespace neutrond {

/// Indices into a report's nodes, by name, for one method.
using ListedNodes = std::unordered_map<std::string_view, int>;

/// Estimates the time of the last of the report's methods, and of its steps, partitions and nodes, which must
/// all be listed. `placed` came from `simplified`, and `elided` says which of its nodes make no step.
void add_times(const Graph& simplified, const partition::Placed& placed, const std::vector<bool>& elided,
               const ListedNodes& listed, Report& report);

}  // namespace neutrond
