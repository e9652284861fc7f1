#pragma once

#include <deque>
#include <span>
#include <vector>

#include "compiler/fit/repeats.h"
#include "compiler/fit/sweep.h"

namespace neutrond::fit {

/// Steps that run in bands.
struct Stretch {
  std::vector<int> nodes;  // The edge nodes that they stand for.
  int axis = 0;
  int bands = 0;
  int kept_overlaps = 0;
  int recomputed_overlaps = 0;
  double extra_cycles = 0;
  bool repeats_layers = false;
};

struct Banded {
  Network network;
  std::vector<Stretch> stretches;
};

/// Chooses which steps of a network run in bands, and how. It lists the stretches that are worth having once,
/// in time nearly linear in the steps. The best choice for any budget is then a shortest path from the first
/// cut to the last. Its figures are a Sweep's, so what it builds must be measured.
class Search {
 public:
  struct Route {
    std::vector<int> moves;
    int64_t peak_bytes = 0;
    double extra_cycles = 0;
  };

  /// The network must have its layouts. In its ports, `dim_order` is how the NPU sees them.
  explicit Search(Network network);

  int64_t least_peak() const { return least_peak_; }
  /// The cheapest route with at most that peak, or else with the least.
  Route route_within(int64_t scratch_bytes) const;
  Banded build(const Route& route);

 private:
  /// The network as it is, or with layers repeated.
  struct Variant {
    explicit Variant(Network steps)
        : network(std::move(steps)), timeline(network), sweep(network, timeline) {}

    Network network;
    Timeline timeline;
    Sweep sweep;
    std::vector<int> junctions;           // By cut. Variants share those where they hold the same.
    std::vector<double> repeated_cycles;  // By cut: of the repeats before it.
  };

  /// From one cut of a variant to a later one: one step as it is, or a stretch.
  struct Move {
    int variant = 0;
    int begin = 0;
    Recipe recipe;  // One step has no rows.
    int64_t peak_bytes = 0;
    double extra_cycles = 0;
    double price = 0;
  };

  void list_moves(int variant);
  void list_stretches(int variant, int end, int far_begin);
  bool sweep_back(Move move, int far_begin, std::vector<Move>& found);
  Stretch describe(const Move& move, std::span<const Role> roles) const;
  int from(const Move& move) const { return variants_[move.variant].junctions[move.begin]; }
  int to(const Move& move) const { return variants_[move.variant].junctions[move.recipe.end]; }

  std::deque<Variant> variants_;  // Their members refer to each other.
  std::vector<Move> moves_;       // By the junction at which they end.
  int64_t most_bands_ = 0;
  int64_t least_peak_ = 0;
};

}  // namespace neutrond::fit
