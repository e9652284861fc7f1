#pragma once

#include <optional>

#include "compiler/fit/timeline.h"

// Which part of its operands a step needs for a part of its result.
namespace neutrond::fit {

constexpr int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr int64_t ceil_div(int64_t a, int64_t b) { return -floor_div(-a, b); }

/// Positions along one axis, whichever that is, from `begin` up to `end`.
struct Rows {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  Rows joined(Rows other) const {
    if (empty() || other.empty()) return empty() ? other : *this;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
  Rows within(int64_t extent) const { return {std::max<int64_t>(begin, 0), std::min(end, extent)}; }

  Rows rounded_out(int64_t unit) const {
    return unit == 1 ? *this : Rows{floor_div(begin, unit) * unit, ceil_div(end, unit) * unit};
  }

  friend bool operator==(Rows, Rows) = default;
};

/// Row i of a result needs an operand's rows from (i * stride + first) / growth to (i * stride + last) /
/// growth.
struct Reach {
  static constexpr int kWhole = -1;

  int axis = kWhole;  // The operand's.
  int64_t stride = 1;
  int64_t first = 0;
  int64_t last = 0;
  int64_t growth = 1;

  /// As if the operand had no ends.
  Rows of(Rows result) const {
    const Rows scaled{result.begin * stride + first, (result.end - 1) * stride + last + 1};
    if (growth == 1) return scaled;
    return {floor_div(scaled.begin, growth), ceil_div(scaled.end, growth)};
  }
};

/// How a step is cut along one axis of its result.
struct Split {
  int axis = 0;
  absl::InlinedVector<Reach, 2> operands;
  bool cuts_filter = false;
  /// Set for a step that cannot be told where to stop. Rows a to b of its operand give the rows from a *
  /// growth to b * growth + tail, of which only those that were asked for are sure to be right.
  std::optional<int64_t> tail;
  /// LiteRT works on several channels at once, and rounds ties otherwise in those that are left over. So a
  /// channel must keep its place in its group: the step computes whole groups of `unit` channels, or else
  /// gets its operand padded to groups of `padded_unit`. The NPU pads a layer's channels to 8 in any case.
  int64_t unit = 1;
  int64_t padded_unit = 1;

  /// For a step that has a tail.
  Rows made_from(Rows operand) const {
    return {operand.begin * operands[0].growth, operand.end * operands[0].growth + *tail};
  }
};

/// Nothing, if the result has one row there, or cannot be computed in parts with the very same numbers.
std::optional<Split> split_of(const npu::Tensors& tensors, const Step& step, int axis);

/// The rows of an operand that a step reads for `wanted`. Only a concatenation may read none.
Rows rows_read(const npu::Tensors& tensors, const Step& step, const Split& split, size_t operand,
               Rows wanted);

}  // namespace neutrond::fit
