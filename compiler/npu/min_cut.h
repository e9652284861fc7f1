#pragma once

#include <cstdint>
#include <limits>
#include <vector>

namespace neutrond::npu {

/// Finds a cheapest set of edges that separates a source from a sink, by Dinic's method.
class MinCut {
 public:
  static constexpr int kSource = 0;
  static constexpr int kSink = 1;
  static constexpr int64_t kUncuttable = std::numeric_limits<int64_t>::max() / 2;

  int add_vertex();
  void add_edge(int from, int to, int64_t cost);

  /// For each vertex, whether it is on the source's side. To keep the time linear, the search stops
  /// after a fixed number of rounds; the cut is then valid but perhaps not the cheapest.
  std::vector<bool> solve();

 private:
  struct Edge {
    int to;
    int next;  // The next edge that leaves the same vertex, or -1.
    int64_t spare;
  };

  void measure_depths();
  void saturate_shortest_paths();

  std::vector<int> first_edge_{-1, -1};
  std::vector<Edge> edges_;  // Edge i ^ 1 is the reverse of edge i.
  std::vector<int> depth_;   // From the source, or -1.
};

}  // namespace neutrond::npu
