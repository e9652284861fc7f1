#pragma once

#include <vector>

#include "neutrond/v1/report.pb.h"

namespace neutrond::report {

/// Between two of Report.nodes.
struct Edge {
  int producer;
  int consumer;
};

/// Makes room for the one reason that says why a node is on the CPU. Those about its kernel stay, and stay
/// last.
v1::Reason& replace_reasons(v1::NodeReport& node);

/// Finds the CPU nodes that are there only because of another, and gives them that node's remedy. Returns,
/// for each of the report's nodes, the one that is the root cause: most often itself.
std::vector<int> trace_causes(const std::vector<Edge>& edges, v1::Report& report);

}  // namespace neutrond::report
