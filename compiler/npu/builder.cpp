#include "compiler/npu/builder.h"

#include "compiler/graph/arguments.h"

namespace neutrond::npu {

TensorId Builder::add(Operation op, std::vector<TensorId> inputs, Quantization out, const Shape& shape) {
  Step& step = steps_.emplace_back(Step{.op = std::move(op), .inputs = std::move(inputs), .nodes = nodes});
  step.output = tensors_.add({result_shape(tensors_, step, shape), out});
  check(tensors_, step);
  return step.output;
}

TensorId Builder::reshape(TensorId x, const Shape& shape) {
  const Tensor& source = tensor(x);
  if (source.shape == shape) return x;
  if (element_count(source.shape) != element_count(shape)) {
    refuse(kWellFormed, fmt::format("{} where {} is due", to_text(source.shape), to_text(shape)));
  } else if (source.constant) {
    return add_constant(source.constant->reshape(shape), source.quantization);
  }
  return add({Code::reshape}, {x}, source.quantization, shape);
}

TensorId Builder::with_rank(TensorId x, size_t rank) {
  Shape shape = shape_of(x);
  if (shape.size() < rank) shape.insert(shape.begin(), rank - shape.size(), 1);
  return reshape(x, shape);
}

TensorId Builder::permute(TensorId x, const Axes& axes) {
  if (std::ranges::is_sorted(axes)) return x;
  if (tensor(x).constant) return add_constant(tensor(x).constant->permute(axes), parameters_of(x));
  return add({Code::transpose, axes}, {x}, parameters_of(x));
}

TensorId Builder::slice(TensorId x, const Shape& begin, const Shape& size) {
  return shape_of(x) == size ? x : add({.code = Code::slice, .begin = begin}, {x}, parameters_of(x), size);
}

TensorId Builder::slice(TensorId x, int axis, int64_t start, int64_t count) {
  Shape size = shape_of(x);
  Shape begin(size.size());
  begin[axis] = start;
  size[axis] = count;
  return slice(x, begin, size);
}

TensorId Builder::concatenate(const std::vector<TensorId>& parts, int axis) {
  return parts.size() == 1 ? parts[0] : add({Code::concatenation, {axis}}, parts, parameters_of(parts[0]));
}

TensorId Builder::pad(TensorId x, const Shape& before, const Shape& after, int8_t fill, Code code) {
  Shape kept = shape_of(x);
  Shape padded = kept;
  Shape begin(kept.size());
  Shape leading(kept.size());
  for (size_t axis = 0; axis < kept.size(); ++axis) {
    begin[axis] = std::max<int64_t>(-before[axis], 0);
    leading[axis] = std::max<int64_t>(before[axis], 0);
    kept[axis] += std::min<int64_t>(after[axis], 0) - begin[axis];
    padded[axis] += before[axis] + after[axis];
  }
  x = slice(x, begin, kept);
  return padded == kept ? x
                        : add({.code = code, .begin = leading, .fill = fill}, {x}, parameters_of(x), padded);
}

TensorId Builder::expand(TensorId x, const Shape& shape) {
  if (tensor(x).constant && shape_of(x) != shape && broadcast_shape(shape_of(x), shape) == shape)
    return add_constant(tensor(x).constant->broadcast(shape), parameters_of(x));
  // Copying in stages keeps the number of operands small however long the axis is.
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    constexpr int64_t kMostCopies = 16;
    while (tensor(x).shape[axis] < shape[axis]) {
      const int64_t size = tensor(x).shape[axis];
      std::vector<TensorId> parts(std::min(shape[axis] / size, kMostCopies), x);
      if (shape[axis] / size < kMostCopies && shape[axis] % size != 0)
        parts.push_back(slice(x, axis, 0, shape[axis] % size));
      x = concatenate(parts, axis);
    }
  }
  return x;
}

TensorId Builder::pool(Code code, TensorId x, const Window& window) {
  const auto takes_all = [&](int i) { return window.stride[i] == 1 || tensor(x).shape[2 + i] == 1; };
  if (window.size == Pair{1, 1} && takes_all(0) && takes_all(1)) return x;
  return add({.code = code, .window = window}, {x}, parameters_of(x));
}

TensorId Builder::clip(TensorId x, Range bounds) {
  const Quantization parameters = parameters_of(x);
  const auto bound = [&](Code code, int8_t stored) {
    const Array constant = Array::of(DType::i8, Shape(shape_of(x).size(), 1), std::vector{stored});
    x = add({code}, {x, add_constant(constant, parameters)}, parameters);
  };
  const int8_t high = parameters.quantize(bounds.high);
  // Where the bounds cross, PyTorch gives the upper one.
  const int8_t low = std::min(parameters.quantize(bounds.low), high);
  if (high < 127) bound(Code::minimum, high);
  if (low > -128) bound(Code::maximum, low);
  return x;
}

}  // namespace neutrond::npu
