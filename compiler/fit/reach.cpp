#include "compiler/fit/reach.h"

#include "compiler/npu/litert/model.h"

namespace neutrond::fit {
namespace {

/// An axis of the operand that starts where `axis` does, and whose rows are whole rows of the result or the
/// other way round.
std::optional<Reach> through_reshape(const Shape& in, const Shape& out, int axis) {
  const int64_t outer = element_count(std::span(out).first(axis));
  for (int source = 0; source < std::ssize(in); ++source) {
    if (in[source] == 1 || element_count(std::span(in).first(source)) != outer) continue;
    if (const int64_t k = in[source] / out[axis]; k * out[axis] == in[source])
      return Reach{source, k, 0, k - 1};
    if (out[axis] % in[source] == 0) return Reach{.axis = source, .growth = out[axis] / in[source]};
  }
  return std::nullopt;
}

std::optional<Split> through_window(const npu::Operation& op, const Shape& in, int axis) {
  const bool is_transposed = op.code == Code::transpose_conv;
  // A band could have just the shape that kFilterDefect names.
  if ((is_transposed && in[0] >= 16) || (axis == 1 && op.window.size == npu::Pair{32, 24}))
    return std::nullopt;
  if (axis < 2) {
    const bool mixes_channels = axis == 1 && (is_transposed || op.code == Code::conv_2d);
    return Split{axis, {{mixes_channels ? Reach::kWhole : axis}}, axis == 1 && op.filter.weights};
  }
  const int64_t stride = op.window.stride[axis - 2];
  const int64_t reach = op.window.reach(axis - 2);
  if (!is_transposed) return Split{axis, {{axis, stride, 0, reach - 1}}};
  if (reach < stride) return std::nullopt;
  return Split{axis, {{axis, 1, stride - reach, 0, stride}}, false, reach - stride};
}

/// The factors are powers of two, so a band's rows get exactly the weights that they had.
Split through_resize(const npu::Operation& op, const Shape& in, const Shape& out, int axis) {
  if (axis < 2) return {axis, {{axis}}};
  if (op.align_corners) {
    const int64_t factor = (out[axis] - 1) / (in[axis] - 1);
    return {axis, {{axis, 1, 0, factor - 1, factor}}, false, 1 - factor};
  }
  const int64_t factor = out[axis] / in[axis];
  const int64_t blur = op.code == Code::resize_bilinear ? factor / 2 : 0;
  return {axis, {{axis, 1, -blur, blur, factor}}, false, 0};
}

std::optional<Split> through_step(const npu::Tensors& tensors, const Step& step, int axis) {
  const npu::Operation& op = step.op;
  const Shape& in = tensors[step.inputs[0]].shape;
  const Shape& out = tensors[step.output].shape;
  if (out[axis] == 1) return std::nullopt;
  const auto shifted = [&](int64_t by) { return Reach{axis, 1, by, by}; };
  Split split{axis};
  switch (op.form()) {
    case Form::foreign: return std::nullopt;
    case Form::convolution:
    case Form::pool: return through_window(op, in, axis);
    case Form::resize: return through_resize(op, in, out, axis);
    case Form::transpose: return Split{axis, {{op.axes[axis]}}};
    case Form::slice: return Split{axis, {shifted(op.begin[axis])}};
    case Form::pad: return Split{axis, {shifted(-op.begin[axis])}};
    case Form::matmul:
      return Split{axis, {{axis == 2 ? Reach::kWhole : axis}, {axis == 1 ? Reach::kWhole : axis}}};
    case Form::dense:
      return axis + 1 < std::ssize(out) ? Split{axis, {{axis}}} : Split{axis, {{Reach::kWhole}}, true};
    case Form::reshape: {
      const std::optional<Reach> reach = through_reshape(in, out, axis);
      if (!reach) return std::nullopt;
      return Split{axis, {*reach}, false, reach->growth > 1 ? std::optional<int64_t>(0) : std::nullopt};
    }
    case Form::concatenate:
      if (axis != op.axes[0]) break;
      for (int64_t start = 0; const TensorId part : step.inputs) {
        // A band of nothing but constants could not go on to the next step.
        if (tensors[part].constant) return std::nullopt;
        split.operands.push_back(shifted(-start));
        start += tensors[part].shape[axis];
      }
      return split;
    case Form::along_axis:
      if (op.code == Code::softmax && axis == op.axes[0]) return std::nullopt;
      break;
    case Form::elementwise:
    case Form::rescale:
    case Form::reduce: break;
  }
  for (const TensorId id : step.inputs)
    split.operands.push_back({tensors[id].shape[axis] == 1 ? Reach::kWhole : axis});
  return split;
}

}  // namespace

std::optional<Split> split_of(const npu::Tensors& tensors, const Step& step, int axis) {
  constexpr int64_t kFilterGroup = 8;
  constexpr int64_t kMeanGroup = 16;
  std::optional<Split> split = through_step(tensors, step, axis);
  if (!split) return split;
  const int innermost = step.layout.out.back();
  const Shape& out = tensors[step.output].shape;
  const bool rescales = step.op.code == Code::rescale;
  if (rescales && out[innermost] > litert::kMostRescaledChannels) return std::nullopt;
  if (split->cuts_filter || (rescales && axis == innermost)) split->unit = kFilterGroup;
  if (step.op.code == Code::mean && axis == innermost && out.size() == 4) split->padded_unit = kMeanGroup;
  return split;
}

Rows rows_read(const npu::Tensors& tensors, const Step& step, const Split& split, size_t operand,
               Rows wanted) {
  const Reach& reach = split.operands[operand];
  const int64_t extent = tensors[step.inputs[operand]].shape[reach.axis];
  const Rows reached = reach.of(wanted.rounded_out(split.unit));
  if (step.op.code == Code::concatenation) return reached.within(extent);

  // A band that lies in the padding takes the nearest row.
  Rows rows{std::clamp<int64_t>(reached.begin, 0, extent - 1), std::clamp<int64_t>(reached.end, 1, extent)};
  if (step.op.code == Code::mirror_pad) {
    rows = Rows{std::min(rows.begin, 2 * extent - 1 - reached.end), std::max(rows.end, 1 - reached.begin)}
               .within(extent);
  } else if (step.op.align_corners && split.tail && rows.size() == 1) {
    rows = rows.begin > 0 ? Rows{rows.begin - 1, rows.end} : Rows{0, 2};
  }
  return rows;
}

}  // namespace neutrond::fit
