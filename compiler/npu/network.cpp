#include "compiler/npu/network.h"

#include "compiler/graph/arguments.h"

namespace neutrond::npu {
namespace {

/// Moves the axes from `first` to `last` to the inside, and keeps the order within both groups.
Axes with_innermost(Axes order, int first, int last) {
  std::ranges::stable_partition(order, [&](int axis) { return axis < first || axis > last; });
  return order;
}

/// For the steps that read and write in one order.
Layout nearest_shared_layout(const Operation& op, Axes order) {
  switch (info_of(op.code).layout) {
    case litert::LayoutDemand::any: break;
    case litert::LayoutDemand::channels_last: order = channels_last_order(order.size()); break;
    case litert::LayoutDemand::row_major: order = identity_order(order.size()); break;
    case litert::LayoutDemand::axis_last: order = with_innermost(order, op.axes[0], op.axes[0]); break;
  }
  return {order, order};
}

/// A tensor that is too deep to transpose stays contiguous.
std::optional<Axes> reshaped_order(const Shape& from, const Axes& order, const Shape& to) {
  std::optional<Axes> result = order_after_reshape(from, order, to);
  const auto is_stuck = [](const Shape& shape, const Axes& axes) {
    return shape.size() > litert::kMaxTransposeRank && !std::ranges::is_sorted(axes);
  };
  return result && !is_stuck(from, order) && !is_stuck(to, *result) ? result : std::nullopt;
}

}  // namespace

Shape result_shape(const Tensors& tensors, const Step& step, const Shape& stated) {
  const Operation& op = step.op;
  Shape shape = tensors[step.inputs[0]].shape;
  const Shape& last = tensors[step.inputs.back()].shape;
  switch (op.form()) {
    case Form::elementwise: return broadcast_shape(shape, last).value_or(shape);
    case Form::rescale:
    case Form::along_axis: return shape;
    case Form::transpose: return permuted(shape, op.axes);
    case Form::matmul: return {shape[0], shape[1], last[2]};
    case Form::reduce:
      for (const int axis : op.axes) shape[axis] = 1;
      return shape;
    case Form::concatenate:
      shape[op.axes[0]] = 0;
      for (const TensorId part : step.inputs) shape[op.axes[0]] += tensors[part].shape[op.axes[0]];
      return shape;
    case Form::convolution: shape[1] = op.filter.weights->shape()[0]; [[fallthrough]];
    case Form::pool:
      for (const int i : {0, 1}) {
        int64_t& size = shape[2 + i];
        if (op.code == Code::transpose_conv) {
          size = (size - 1) * op.window.stride[i] + op.window.reach(i);
        } else {
          size = size < op.window.reach(i) ? 0 : (size - op.window.reach(i)) / op.window.stride[i] + 1;
        }
      }
      return shape;
    default: return stated;
  }
}

std::optional<Layout> layout_reading(const Tensors& tensors, const Step& step, const Axes& order) {
  const Shape& result = tensors[step.output].shape;
  if (step.op.code == Code::reshape) {
    const std::optional<Axes> out = reshaped_order(tensors[step.inputs[0]].shape, order, result);
    return out ? std::optional(Layout{order, *out}) : std::nullopt;
  }
  if (step.op.code == Code::transpose) return Layout{order, permuted(inverse(step.op.axes), order)};
  if (step.op.code != Code::fully_connected) return nearest_shared_layout(step.op, order);
  const int rows = static_cast<int>(result.size()) - 1;
  Layout layout{.in = with_innermost(order, rows, static_cast<int>(order.size()))};
  layout.out.assign(layout.in.begin(), layout.in.begin() + rows);
  layout.out.push_back(rows);
  return layout;
}

std::optional<Layout> layout_writing(const Tensors& tensors, const Step& step, const Axes& order) {
  const Shape& source = tensors[step.inputs[0]].shape;
  if (step.op.code == Code::reshape) {
    const std::optional<Axes> in = reshaped_order(tensors[step.output].shape, order, source);
    return in ? std::optional(Layout{*in, order}) : std::nullopt;
  }
  if (step.op.code == Code::transpose) return Layout{permuted(step.op.axes, order), order};
  if (step.op.code != Code::fully_connected) return nearest_shared_layout(step.op, order);
  const int rows = static_cast<int>(order.size()) - 1;
  Axes in = with_innermost(order, rows, rows);
  for (int axis = rows + 1; axis < std::ssize(source); ++axis) in.push_back(axis);
  return layout_reading(tensors, step, in);
}

}  // namespace neutrond::npu
