#include "compiler/npu/min_cut.h"

#include <algorithm>
#include <utility>

namespace neutrond::npu {

int MinCut::add_vertex() {
  first_edge_.push_back(-1);
  return static_cast<int>(first_edge_.size() - 1);
}

void MinCut::add_edge(int from, int to, int64_t cost) {
  const auto index = static_cast<int>(edges_.size());
  edges_.push_back({to, std::exchange(first_edge_[from], index), cost});
  edges_.push_back({from, std::exchange(first_edge_[to], index + 1), 0});
}

void MinCut::measure_depths() {
  depth_.assign(first_edge_.size(), -1);
  depth_[kSource] = 0;
  std::vector<int> queue = {kSource};
  for (size_t i = 0; i < queue.size(); ++i) {
    for (int e = first_edge_[queue[i]]; e >= 0; e = edges_[e].next) {
      if (edges_[e].spare == 0 || depth_[edges_[e].to] >= 0) continue;
      depth_[edges_[e].to] = depth_[queue[i]] + 1;
      queue.push_back(edges_[e].to);
    }
  }
}

void MinCut::saturate_shortest_paths() {
  std::vector<int> untried = first_edge_;
  std::vector<int> path;
  while (true) {
    const int at = path.empty() ? kSource : edges_[path.back()].to;
    if (at == kSink) {
      int64_t flow = kUncuttable;
      for (const int e : path) flow = std::min(flow, edges_[e].spare);
      for (const int e : path) {
        edges_[e].spare -= flow;
        edges_[e ^ 1].spare += flow;
      }
      path.erase(std::ranges::find_if(path, [&](int e) { return edges_[e].spare == 0; }), path.end());
      continue;
    }
    int& e = untried[at];
    while (e >= 0 && (edges_[e].spare == 0 || depth_[edges_[e].to] != depth_[at] + 1)) e = edges_[e].next;
    if (e >= 0) {
      path.push_back(e);
    } else if (path.empty()) {
      return;
    } else {
      depth_[at] = -1;
      path.pop_back();
    }
  }
}

std::vector<bool> MinCut::solve() {
  constexpr int kMostRounds = 64;
  measure_depths();
  for (int round = 0; round < kMostRounds && depth_[kSink] >= 0; ++round) {
    saturate_shortest_paths();
    measure_depths();
  }
  std::vector<bool> with_source(depth_.size());
  for (size_t vertex = 0; vertex < depth_.size(); ++vertex) {
    with_source[vertex] = vertex != kSink && depth_[vertex] >= 0;
  }
  return with_source;
}

}  // namespace neutrond::npu
