#include "compiler/graph/arguments.h"
#include "compiler/npu/limits.h"

namespace neutrond::npu {
namespace {

/// Whether `inner`, placed at `begin`, lies within `outer`.
bool lies_within(const Shape& inner, const Shape& begin, const Shape& outer) {
  if (begin.size() != inner.size() || begin.size() != outer.size()) return false;
  return std::ranges::all_of(identity_order(begin.size()),
                             [&](int i) { return begin[i] >= 0 && begin[i] + inner[i] <= outer[i]; });
}

bool has_filter(const Filter& filter, size_t rank) {
  if (!filter.weights || filter.weights->dtype() != DType::i8 || filter.weights->shape().size() != rank)
    return false;
  const int64_t outputs = filter.weights->shape()[0];
  return (filter.scales.size() == 1 || std::ssize(filter.scales) == outputs) &&
         (filter.bias ? filter.bias->dtype() == DType::i32 && filter.bias->shape() == Shape{outputs}
                      : rank == 2);
}

/// Whether the operands and attributes are those of the step's form.
bool fits_form(const Tensors& tensors, const Step& step) {
  const Operation& op = step.op;
  const Shape& in = tensors[step.inputs[0]].shape;
  const Shape& last = tensors[step.inputs.back()].shape;
  const Shape& out = tensors[step.output].shape;
  const auto slides = [&] {
    const auto& [size, stride, dilation] = op.window;
    return in.size() == 4 && std::min({size[0], size[1], stride[0], stride[1], dilation[0], dilation[1]}) > 0;
  };
  if (!std::ranges::all_of(op.axes, [&](int axis) { return axis >= 0 && axis < std::ssize(in); }))
    return false;
  switch (op.form()) {
    case Form::foreign: return false;
    case Form::elementwise: return (in == out || last == out) && broadcast_shape(in, last);
    case Form::rescale: return has_filter(op.filter, 4) && op.filter.weights->elements() == 1;
    case Form::along_axis: return op.axes.size() == 1 && broadcast_shape(in, last) == in;
    case Form::convolution: {
      if (!slides() || !has_filter(op.filter, 4)) return false;
      const auto [height, width] = op.window.size;
      const Shape& weights = op.filter.weights->shape();
      return weights == (op.code == Code::depthwise_conv_2d ? Shape{in[1], 1, height, width}
                                                            : Shape{weights[0], in[1], height, width});
    }
    case Form::pool: return slides() && op.window.dilation == Pair{1, 1};
    case Form::resize: return in.size() == 4 && out.size() == 4 && in[0] == out[0] && in[1] == out[1];
    case Form::dense:
      return has_filter(op.filter, 2) && !out.empty() && out.size() <= in.size() &&
             std::equal(out.begin(), out.end() - 1, in.begin()) &&
             op.filter.weights->shape() ==
                 Shape{out.back(), element_count(std::span(in).subspan(out.size() - 1))};
    case Form::matmul: return in.size() == 3 && in[0] == last[0] && in[2] == last[1];
    case Form::reduce: return !op.axes.empty();
    case Form::pad: return lies_within(in, op.begin, out);
    case Form::slice: return lies_within(out, op.begin, in);
    case Form::concatenate:
      return op.axes.size() == 1 && std::ranges::all_of(step.inputs, [&](TensorId id) {
               Shape part = tensors[id].shape;
               part[op.axes[0]] = in[op.axes[0]];
               return part == in;
             });
    case Form::transpose: return is_permutation_of_rank(op.axes, in.size());
    case Form::reshape: return element_count(in) == element_count(out);
  }
  return false;
}

std::optional<std::string> flaw_of(const Tensors& tensors, const Step& step, const Target& target) {
  const litert::OperatorInfo& info = info_of(step.op.code);
  if (step.inputs.empty() || (info.operands > 0 && step.inputs.size() != info.operands))
    return "has too many operands or too few";
  const Tensor& out = tensors[step.output];
  const size_t rank = tensors[step.inputs[0]].shape.size();
  for (const TensorId id : step.inputs) {
    if (tensors[id].shape.size() != rank) return "has operands of different ranks";
    if (info.keeps_parameters && tensors[id].quantization != out.quantization)
      return "changes the parameters";
  }
  if (info.fixed_output && info.fixed_output != out.quantization) return "lacks its prescribed parameters";
  if (!fits_form(tensors, step) || result_shape(tensors, step, out.shape) != out.shape)
    return "has shapes and attributes that do not fit";
  const auto& [reads, writes] = step.layout;
  if (step.layout != Layout{} &&
      (!is_permutation_of_rank(reads, rank) || !is_permutation_of_rank(writes, out.shape.size()) ||
       (step.op.code != Code::reshape && layout_reading(tensors, step, reads) != step.layout))) {
    return "cannot work in its layout";
  }
  Checker checker(target);
  checker.check(tensors, step);
  return checker.violation;
}

}  // namespace

Result<> verify(const Network& network, const Target& target) {
  const Tensors& tensors = network.tensors;
  std::vector<bool> is_written(tensors.size());
  const auto is_ready = [&](TensorId id) {
    return index_of(id) < tensors.size() && (is_written[index_of(id)] || tensors[id].constant);
  };
  const auto write = [&](TensorId id) {
    if (index_of(id) >= tensors.size() || is_ready(id)) return false;
    is_written[index_of(id)] = true;
    return true;
  };
  if (std::ssize(network.inputs) > target.max_ports || std::ssize(network.outputs) > target.max_ports)
    return fail(ErrorCode::internal, "the network breaks {}", kPorts.id);
  for (const Port& input : network.inputs) {
    if (!write(input.tensor)) return fail(ErrorCode::internal, "an input is no tensor of its own");
  }
  for (const Step& step : network.steps) {
    const bool is_in_order = std::ranges::all_of(step.inputs, is_ready) && write(step.output);
    if (const auto flaw =
            is_in_order ? flaw_of(tensors, step, target) : "reads or writes a tensor out of turn")
      return fail(ErrorCode::internal, "step {}, {}, {}", &step - network.steps.data(), name_of(step.op.code),
                  *flaw);
  }
  for (const Port& input : network.inputs) is_written[index_of(input.tensor)] = false;
  for (const Port& output : network.outputs) {
    if (!is_ready(output.tensor) || tensors[output.tensor].constant)
      return fail(ErrorCode::internal, "an output is the result of no step");
  }
  return {};
}

}  // namespace neutrond::npu
