#include "compiler/litert/step_layout.h"

#include <algorithm>

namespace neutrond::litert {
namespace {

/// Moves the axes from `first` to `last` to the inside, and keeps the order within both groups.
Axes with_innermost(Axes order, int first, int last) {
  std::ranges::stable_partition(order, [&](int axis) { return axis < first || axis > last; });
  return order;
}

/// For the steps that read and write in one order.
StepLayout nearest_shared_layout(const Step& step, Axes order) {
  if (step.as<Convolution>() || step.as<Pool>() || step.as<Resize>()) {
    order = channels_last_order(4);
  } else if (step.as<BatchMatMul>()) {
    order = identity_order(3);
  } else if (const auto* along = step.as<AlongAxis>()) {
    order = with_innermost(std::move(order), along->axis, along->axis);
  }
  return {order, order};
}

/// A tensor that is too deep to transpose stays contiguous.
std::optional<Axes> reshaped_order(const Shape& from, const Axes& order, const Shape& to) {
  std::optional<Axes> result = order_after_reshape(from, order, to);
  const auto is_stuck = [](const Shape& shape, const Axes& axes) {
    return shape.size() > kMaxTransposeRank && !std::ranges::is_sorted(axes);
  };
  return result && !is_stuck(from, order) && !is_stuck(to, *result) ? result : std::nullopt;
}

}  // namespace

std::optional<StepLayout> layout_reading(const Tensors& tensors, const Step& step, const Axes& order) {
  const Shape& result = tensors[step.output].shape;
  if (step.as<Reshape>()) {
    const std::optional<Axes> out = reshaped_order(tensors[step.inputs[0]].shape, order, result);
    return out ? std::optional(StepLayout{order, *out}) : std::nullopt;
  }
  if (const auto* permute = step.as<Permute>())
    return StepLayout{order, permuted(inverse(permute->axes), order)};
  if (step.as<Dense>()) {
    const int rows = static_cast<int>(result.size()) - 1;
    StepLayout layout{.in = with_innermost(order, rows, static_cast<int>(order.size()))};
    layout.out.assign(layout.in.begin(), layout.in.begin() + rows);
    layout.out.push_back(rows);
    return layout;
  }
  return nearest_shared_layout(step, order);
}

std::optional<StepLayout> layout_writing(const Tensors& tensors, const Step& step, const Axes& order) {
  const Shape& source = tensors[step.inputs[0]].shape;
  if (step.as<Reshape>()) {
    const std::optional<Axes> in = reshaped_order(tensors[step.output].shape, order, source);
    return in ? std::optional(StepLayout{*in, order}) : std::nullopt;
  }
  if (const auto* permute = step.as<Permute>()) return StepLayout{permuted(permute->axes, order), order};
  if (step.as<Dense>()) {
    const int rows = static_cast<int>(order.size()) - 1;
    Axes in = with_innermost(order, rows, rows);
    for (int axis = rows + 1; axis < std::ssize(source); ++axis) in.push_back(axis);
    return layout_reading(tensors, step, in);
  }
  return nearest_shared_layout(step, order);
}

}  // namespace neutrond::litert
