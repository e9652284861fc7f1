#pragma once

#include <vector>

#include "compiler/fit/reach.h"

namespace neutrond::fit {

/// What becomes of the rows of a tensor that two bands need.
enum class Overlap : uint8_t { recompute, keep, cheaper };

/// A way to run the steps before a cut in bands. How far back it goes is open.
struct Recipe {
  int end = 0;
  int axis = 0;      // Of the last step's result,
  int64_t rows = 1;  // of which each band gives so many rows.
  Overlap overlap = Overlap::recompute;
};

/// What one step does in a stretch.
struct Role {
  /// Null for a step that runs whole, before the first band.
  const Split* split = nullptr;
  /// Band b takes the result up to the row `rate * b + lead`.
  int64_t rate = 0;
  int64_t lead = 0;
  bool overlaps = false;
  bool keeps = false;        // It computes each row once.
  bool is_exported = false;  // Its result is read after the stretch.
};

/// Grows a stretch backwards a step at a time, and estimates its memory and time as it goes. Away from a
/// tensor's ends all bands are alike, so it follows only one, and a step takes about constant time.
class Sweep {
 public:
  /// Both must outlive it.
  Sweep(const Network& network, const Timeline& timeline);

  void start(const Recipe& recipe);
  /// Adds the step before `begin()`.
  Role extend();

  int begin() const { return begin_; }
  /// Whether going further back could put any more steps in bands.
  bool may_grow() const;
  int64_t bands() const { return bands_; }
  /// It takes time linear in the stretch's length.
  int64_t peak_bytes() const;
  double extra_cycles() const { return extra_cycles_; }
  int64_t extra_operators() const { return operators_ * bands_; }
  /// A number of rows with which a step that had to run whole might not have; otherwise 0.
  int64_t aligned_rows() const { return aligned_rows_; }

 private:
  /// What the steps so far ask of a tensor. Rows are those of band 0.
  struct Demand {
    int sweep = 0;  // An entry of an earlier sweep counts as empty.
    int axis = Reach::kWhole;
    int64_t rate = 0;
    Rows rows;
    bool is_whole = false;
    bool is_held = false;  // It stays whole during the bands, unless its writer joins them.
    int holders = 0;       // The held tensors that lie in its bytes.
    int last_read = -1;
  };

  /// A slice that a step takes of an operand. It falls away if the operand's writer makes just those rows.
  /// A step computes at time 2 * index, and tidies its result at the next.
  struct Read {
    Rows rows;
    int64_t bytes = 0;
    int from = 0;
    int until = 0;
    int previous = -1;  // Of the same tensor.
  };

  struct WholeStep {
    int index = 0;
    int64_t level = 0;
  };

  Demand& demand(TensorId id);
  bool is_open(TensorId id);
  void seed(const Step& step);
  const Split* find_split(const Step& step);
  bool is_aligned(int64_t rows, int64_t multiple);
  bool may_keep(int index) const;
  bool is_cheaper_to_keep(const Role& role, int64_t overlap) const;
  void add_banded(const Step& step, Role& role);
  int settle_reads(const Demand& result, Rows window);
  void ask_for(TensorId id, const Reach& reach, int64_t rate, Rows rows);
  void hold(TensorId id, bool held);
  void occupy(int from, int until, int64_t bytes);
  void count_copies(int64_t bytes, int operators);

  const Network& network_;
  const Timeline& timeline_;
  std::vector<PerAxis<std::optional<Split>>> splits_;  // By step and axis.

  Recipe recipe_;
  int sweep_ = 0;
  int begin_ = 0;
  int64_t bands_ = 0;
  std::vector<Demand> demands_;
  std::vector<Read> reads_;
  std::vector<int64_t> levels_;  // What comes and goes within a band, from its last time backwards.
  std::vector<WholeStep> whole_steps_;
  int open_ = 0;               // Tensors that an earlier step could write in bands.
  int64_t lasting_bytes_ = 0;  // Whole tensors, overlaps that are kept, and the pieces of results.
  int64_t output_bytes_ = 0;   // The pieces of the network's outputs.
  int64_t joined_bytes_ = 0;   // The largest other result, which exists twice while its pieces are joined.
  double extra_cycles_ = 0;
  int64_t operators_ = 0;  // In one band.
  int64_t aligned_rows_ = 0;
};

}  // namespace neutrond::fit
