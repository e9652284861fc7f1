#pragma once

#include <cmath>
#include <vector>

#include "compiler/npu/limits.h"

namespace neutrond::npu {

/// Of real numbers.
struct Range {
  double low = -INFINITY;
  double high = INFINITY;

  static Range of(Quantization parameters) { return {parameters.lowest(), parameters.highest()}; }
  Range times(double factor) const {
    return factor > 0 ? Range{low * factor, high * factor} : Range{high * factor, low * factor};
  }
  double magnitude() const { return std::max(std::abs(low), std::abs(high)); }
};

/// Appends steps, infers their shapes and checks their limits. After a broken rule every call still returns
/// a tensor of the right shape.
class Builder : public Checker {
 public:
  Builder(const Target& target, Tensors& tensors, std::vector<Step>& steps)
      : Checker(target), tensors_(tensors), steps_(steps) {}

  /// The edge nodes that new steps stand for.
  std::vector<int> nodes;

  /// Adding a tensor moves the others, so the last two return copies.
  const Tensor& tensor(TensorId id) const { return tensors_[id]; }
  Shape shape_of(TensorId id) const { return tensors_[id].shape; }
  Quantization parameters_of(TensorId id) const { return tensors_[id].quantization; }

  /// `shape` is for the forms whose operands do not tell it.
  TensorId add(Operation op, std::vector<TensorId> inputs, Quantization out, const Shape& shape = {});
  TensorId add_constant(const Array& values, Quantization parameters) {
    return tensors_.add({values.shape(), parameters, values});
  }

  // These keep the parameters. Each adds nothing where it would change nothing, and works on constants at
  // compile time where it can.
  TensorId reshape(TensorId x, const Shape& shape);
  /// Adds leading axes of size 1.
  TensorId with_rank(TensorId x, size_t rank);
  TensorId permute(TensorId x, const Axes& axes);
  TensorId slice(TensorId x, const Shape& begin, const Shape& size);
  TensorId slice(TensorId x, int axis, int64_t start, int64_t count);
  TensorId concatenate(const std::vector<TensorId>& parts, int axis);
  /// A negative amount crops.
  TensorId pad(TensorId x, const Shape& before, const Shape& after, int8_t fill, Code code = Code::padv2);
  /// Concatenates copies along each axis, up to a shape of the same rank. That broadcasts an axis of size 1.
  TensorId expand(TensorId x, const Shape& shape);
  TensorId pool(Code code, TensorId x, const Window& window);
  TensorId clip(TensorId x, Range bounds);

 protected:
  Tensors& tensors_;

 private:
  std::vector<Step>& steps_;
};

}  // namespace neutrond::npu
