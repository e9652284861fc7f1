#include "compiler/fit/sweep.h"

#include <cmath>
#include <numeric>

#include "compiler/cost/npu.h"

namespace neutrond::fit {
namespace {

/// Each costs time in every later step of a sweep, and a stretch with more gains little.
constexpr size_t kMostWholeSteps = 48;

double copy_cycles(double bytes) { return cost::kCyclesPerWrite * bytes; }

}  // namespace

Sweep::Sweep(const Network& network, const Timeline& timeline)
    : network_(network), timeline_(timeline), demands_(network.tensors.size()) {
  for (const Step& step : network.steps) {
    auto& splits = splits_.emplace_back();
    for (int axis = 0; axis < std::ssize(network.tensors[step.output].shape); ++axis)
      splits.push_back(split_of(network.tensors, step, axis));
  }
}

void Sweep::start(const Recipe& recipe) {
  recipe_ = recipe;
  ++sweep_;
  begin_ = recipe.end;
  bands_ = ceil_div(network_.tensors[network_.steps[recipe.end - 1].output].shape[recipe.axis], recipe.rows);
  reads_.clear();
  levels_.clear();
  whole_steps_.clear();
  lasting_bytes_ = timeline_.bytes_across(recipe.end);
  output_bytes_ = joined_bytes_ = operators_ = aligned_rows_ = open_ = 0;
  extra_cycles_ = 0;
}

bool Sweep::may_grow() const { return open_ > 0 && whole_steps_.size() < kMostWholeSteps; }

int64_t Sweep::peak_bytes() const {
  int64_t peak = std::max(lasting_bytes_ + std::ranges::max(levels_),
                          timeline_.bytes_across(recipe_.end) + output_bytes_ + joined_bytes_);
  for (const WholeStep& step : whole_steps_) peak = std::max(peak, step.level);
  return peak;
}

Role Sweep::extend() {
  const Step& step = network_.steps[--begin_];
  levels_.resize(levels_.size() + 2);
  if (is_open(step.output)) {
    --open_;
  } else if (!demand(step.output).is_whole) {
    seed(step);
  }
  Role role{.split = find_split(step), .is_exported = timeline_[step.output].last_read >= recipe_.end};
  if (role.split) {
    add_banded(step, role);
  } else {
    whole_steps_.push_back({begin_, timeline_.at(begin_).level});
    for (const TensorId input : step.inputs) ask_for(input, {}, 0, {});
  }
  return role;
}

Sweep::Demand& Sweep::demand(TensorId id) {
  Demand& entry = demands_[index_of(id)];
  if (entry.sweep != sweep_) entry = {.sweep = sweep_};
  return entry;
}

bool Sweep::is_open(TensorId id) {
  return demand(id).rate > 0 && !demand(id).is_whole && timeline_[id].writer >= 0;
}

/// A result that nothing in the stretch reads keeps pace with the last.
void Sweep::seed(const Step& step) {
  const Shape& last = network_.tensors[network_.steps[recipe_.end - 1].output].shape;
  const Shape& shape = network_.tensors[step.output].shape;
  if (shape.size() != last.size()) return;
  const double ratio = static_cast<double>(shape[recipe_.axis]) / static_cast<double>(last[recipe_.axis]);
  if (ratio < 1 && !is_aligned(recipe_.rows, std::lround(1 / ratio))) return;
  Demand& result = demand(step.output);
  result.axis = recipe_.axis;
  result.rate = ratio < 1 ? recipe_.rows / std::lround(1 / ratio) : recipe_.rows * std::lround(ratio);
  result.rows = {0, result.rate};
}

const Split* Sweep::find_split(const Step& step) {
  const Demand& result = demand(step.output);
  if (result.is_whole || result.rate == 0) return nullptr;
  const std::optional<Split>& split = splits_[begin_][result.axis];
  if (!split) return nullptr;
  if (may_keep(begin_) && result.rows.size() >= network_.tensors[step.output].shape[result.axis])
    return nullptr;
  if (!is_aligned(result.rate, split->unit * split->operands[0].growth)) return nullptr;
  return &*split;
}

bool Sweep::is_aligned(int64_t rows, int64_t multiple) {
  if (multiple == 1 || rows % multiple == 0) return true;
  const int64_t unit = std::lcm(rows, multiple) / rows * recipe_.rows;
  if (aligned_rows_ == 0) aligned_rows_ = round_up(recipe_.rows, unit / std::gcd(rows, recipe_.rows));
  return false;
}

/// A copy of a view would take memory that the view does not, and one of a layer's result would part it from
/// its activation.
bool Sweep::may_keep(int index) const {
  const Timeline::Moment& moment = timeline_.at(index);
  return timeline_.may_cut(index + 1) && (!moment.is_view || moment.is_glued);
}

/// Recomputing moves the overlap to an earlier tensor, which may be much narrower.
bool Sweep::is_cheaper_to_keep(const Role& role, int64_t overlap) const {
  constexpr int kStepsAhead = 8;
  const auto elements = [&](TensorId id) {
    return network_.tensors[id].constant ? 0 : static_cast<double>(element_count(network_.tensors[id].shape));
  };
  const TensorId result = network_.steps[begin_].output;
  const auto extent = static_cast<double>(network_.tensors[result].shape[role.split->axis]);
  const double repeated = static_cast<double>(overlap) / extent;
  const double copied = static_cast<double>(role.rate + 2 * overlap) / extent;
  double saved = copy_cycles(copied * elements(result));
  for (int index = begin_, steps = 0; steps < kStepsAhead && saved > 0; ++steps) {
    saved -= repeated * timeline_.at(index).cycles;
    const TensorId operand = std::ranges::max(network_.steps[index].inputs, {}, elements);
    index = timeline_[operand].writer;
    if (index < 0) return copy_cycles(repeated * elements(operand)) >= saved;
    if (may_keep(index) && copy_cycles(copied * elements(operand)) < saved) return false;
  }
  return true;
}

void Sweep::add_banded(const Step& step, Role& role) {
  const Split& split = *role.split;
  const Demand result = demand(step.output);
  const Shape& shape = network_.tensors[step.output].shape;
  const int64_t extent = shape[split.axis];
  const int64_t row_bytes = element_count(shape) / extent;
  const int64_t overlap = result.rows.size() - result.rate;
  role.rate = result.rate;
  role.lead = result.rows.end;
  role.overlaps = overlap > 0 && may_keep(begin_);
  role.keeps = role.is_exported || (role.overlaps && recipe_.overlap != Overlap::recompute &&
                                    (recipe_.overlap == Overlap::keep || is_cheaper_to_keep(role, overlap)));

  // The step makes some rows, and its readers see those behind the ones that were kept.
  const Rows wanted = role.keeps ? Rows{role.lead - role.rate, role.lead} : result.rows;
  const Rows window = wanted.joined(result.rows);
  const int now = 2 * begin_;
  int until = settle_reads(result, window);
  if (window != wanted) {
    occupy(now + 1, until, window.size() * row_bytes);
    lasting_bytes_ += overlap * row_bytes;
    count_copies((window.size() + overlap) * row_bytes, 2);
    until = now + 1;
  }
  if (role.is_exported) {
    const int64_t bytes = extent * row_bytes;
    if (timeline_[timeline_[step.output].owner].bytes == 0) {
      lasting_bytes_ += bytes;
      output_bytes_ += bytes;
    } else {
      joined_bytes_ = std::max(joined_bytes_, bytes);
    }
    lasting_bytes_ -= wanted.size() * row_bytes;
    extra_cycles_ += copy_cycles(static_cast<double>(bytes));
    until = 2 * recipe_.end - 1;
  }
  const Rows made =
      split.tail ? split.made_from(split.operands[0].of(wanted)) : wanted.rounded_out(split.unit);
  if (made != wanted) {
    occupy(now + 1, until, wanted.size() * row_bytes);
    count_copies(wanted.size() * row_bytes, 1);
    until = now + 1;
  }

  const Timeline::Moment& moment = timeline_.at(begin_);
  const int64_t made_rows = std::min(made.size(), extent);
  const int64_t repeated_rows = (bands_ - 1) * std::max<int64_t>(made_rows - role.rate, 0);
  extra_cycles_ += moment.cycles * static_cast<double>(repeated_rows) / static_cast<double>(extent);
  ++operators_;
  hold(step.output, false);
  if (!moment.is_view) {
    occupy(now, until, made_rows * row_bytes);
    until = now;
    const Timeline::Life& life = timeline_[step.output];
    for (WholeStep& whole : whole_steps_) whole.level -= whole.index <= life.last_use ? life.bytes : 0;
  }

  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const TensorId id = step.inputs[i];
    const npu::Tensor& operand = network_.tensors[id];
    if (operand.constant) continue;
    const Reach& reach = split.operands[i];
    const Rows rows = reach.of(wanted.rounded_out(split.unit));
    hold(id, true);
    ask_for(id, reach, role.rate * reach.stride / reach.growth, rows);
    if (reach.axis == Reach::kWhole) continue;
    const int64_t rows_there = operand.shape[reach.axis];
    const int64_t bytes = step.op.code == Code::slice ? 0
                                                      : std::min(rows.size(), rows_there) *
                                                            (element_count(operand.shape) / rows_there);
    reads_.push_back({rows, bytes, now, until, demand(id).last_read});
    demand(id).last_read = static_cast<int>(reads_.size()) - 1;
    occupy(now, until, bytes);
    count_copies(bytes, 1);
    if (const int64_t unit = split.padded_unit; role.rate % unit != 0 || rows.begin % unit != 0) {
      const int64_t worst =
          round_up(rows.size() + unit - std::gcd(std::gcd(role.rate, rows.begin), unit), unit);
      const int64_t padded = std::min(worst, rows_there) * (element_count(operand.shape) / rows_there);
      occupy(now, now, padded);
      count_copies(padded, 2);
    }
  }
}

/// Returns the last time at which the window is needed.
int Sweep::settle_reads(const Demand& result, Rows window) {
  int until = 2 * begin_ + 1;
  for (int index = result.last_read; index >= 0; index = reads_[index].previous) {
    const Read& read = reads_[index];
    until = std::max(until, read.rows == window ? read.until : read.from);
    if (read.rows != window) continue;
    occupy(read.from, read.until, -read.bytes);
    count_copies(-read.bytes, -1);
  }
  return until;
}

/// A tensor that its readers want along two axes, or at two rates, is made whole.
void Sweep::ask_for(TensorId id, const Reach& reach, int64_t rate, Rows rows) {
  open_ -= is_open(id) ? 1 : 0;
  Demand& entry = demand(id);
  entry.is_whole |=
      reach.axis == Reach::kWhole || (entry.rate > 0 && (entry.axis != reach.axis || entry.rate != rate));
  entry.axis = reach.axis;
  entry.rate = rate;
  entry.rows = entry.rows.joined(rows);
  open_ += is_open(id) ? 1 : 0;
}

void Sweep::hold(TensorId id, bool held) {
  if (std::exchange(demand(id).is_held, held) == held) return;
  const TensorId owner = timeline_[id].owner;
  const Timeline::Life& life = timeline_[owner];
  const int others = held ? demand(owner).holders++ : --demand(owner).holders;
  if (others > 0 || life.last_use >= recipe_.end) return;
  const int64_t bytes = held ? life.bytes : -life.bytes;
  lasting_bytes_ += bytes;
  for (WholeStep& whole : whole_steps_) whole.level += whole.index > life.last_use ? bytes : 0;
}

void Sweep::occupy(int from, int until, int64_t bytes) {
  for (int time = from; time <= until; ++time) levels_[2 * recipe_.end - 1 - time] += bytes;
}

void Sweep::count_copies(int64_t bytes, int operators) {
  extra_cycles_ += copy_cycles(static_cast<double>(bytes * bands_));
  operators_ += operators;
}

}  // namespace neutrond::fit
