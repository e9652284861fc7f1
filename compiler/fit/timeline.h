#pragma once

#include <vector>

#include "compiler/npu/network.h"

namespace neutrond::fit {

using npu::Code;
using npu::Form;
using npu::Network;
using npu::Step;
using npu::TensorId;

/// Gives each transpose that the layouts imply a step of its own: a TRANSPOSE that permutes nothing, and
/// reads in the new order. Every other reshape and transpose is then a view.
void spell_out_transposes(Network& network);

/// When a network that has its layouts holds what, by the rules of cost/npu.h. A cut is a position between
/// steps, and has the number of the step after it.
class Timeline {
 public:
  struct Life {
    int writer = -1;
    int last_read = -1;  // Past the last step for an output.
    bool is_output = false;
    TensorId owner{};   // Whose bytes it lies in. Only an owner has the next two.
    int64_t bytes = 0;  // Of scratch memory, which ports and constants do not take.
    int last_use = -1;  // Of any tensor in those bytes.
  };

  struct Moment {
    bool is_view = false;
    bool is_glued = false;  // The converter folds it and the step before into one.
    int64_t level = 0;
    double cycles = 0;
  };

  explicit Timeline(const Network& network);

  int size() const { return static_cast<int>(moments_.size()); }
  const Life& operator[](TensorId id) const { return lives_[index_of(id)]; }
  const Moment& at(int step) const { return moments_[step]; }
  bool may_cut(int cut) const { return cut == size() || !moments_[cut].is_glued; }
  /// What is written before the cut and read after it.
  int64_t bytes_across(int cut) const { return across_[cut]; }
  double cycles_between(int begin, int end) const;

 private:
  Life& life(TensorId id) { return lives_[index_of(id)]; }
  void find_views(const Network& network);

  std::vector<Life> lives_;
  std::vector<Moment> moments_;
  std::vector<int64_t> across_;
};

}  // namespace neutrond::fit
