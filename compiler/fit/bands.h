#pragma once

#include <span>

#include "compiler/fit/sweep.h"

namespace neutrond::fit {

/// Appends steps to a network that has its layouts, as they are or in bands.
class BandWriter {
 public:
  /// The network must have its ports and tensors, and no steps yet.
  explicit BandWriter(Network network);

  void add_whole(const Step& step);
  /// `roles` follow `steps`, and come from one sweep.
  void add_stretch(std::span<const Step> steps, std::span<const Role> roles, int64_t bands);
  int size() const { return static_cast<int>(network_.steps.size()); }
  /// A step that has run ahead of its readers at a tensor's end may be dead.
  Network finish() && { return std::move(network_); }

 private:
  /// Some rows of a tensor of the original network.
  struct Piece {
    TensorId tensor{};
    Rows rows;
  };
  struct Lane;

  std::vector<Lane> plan_lanes(std::span<const Step> steps, std::span<const Role> roles, int64_t bands);
  void advance(std::vector<Lane>& lanes, Lane& lane, size_t band);
  Piece compute(const std::vector<Lane>& lanes, const Lane& lane, Rows wanted);

  TensorId add(npu::Operation op, std::vector<TensorId> inputs, const Shape& shape, npu::Layout layout);
  Piece cut(Piece piece, int axis, Rows rows);
  TensorId padded(Piece piece, int axis, Rows rows);
  TensorId join(std::vector<TensorId> parts, int axis);
  TensorId flattened(TensorId id, int axis);
  TensorId unflattened(TensorId id, const Shape& shape, const Axes& order);
  const Axes& order_of(TensorId id) const { return orders_[index_of(id)]; }
  Shape shape_of(TensorId id) const { return network_.tensors[id].shape; }

  Network network_;
  std::vector<Axes> orders_;  // How each tensor lies in memory.
  std::vector<int> lane_of_;  // For a tensor that the present stretch writes in bands; otherwise -1.
  const Step* origin_ = nullptr;
  int call_ = 0;
};

}  // namespace neutrond::fit
