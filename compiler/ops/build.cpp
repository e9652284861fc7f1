#include "compiler/ops/build.h"

#include <algorithm>

#include "compiler/ops/affine.h"

namespace neutrond::ops {

TensorId reshape(Site& site, TensorId x, const Shape& shape) {
  const litert::Tensor source = site.tensor(x);
  if (source.shape == shape) return x;
  if (element_count(source.shape) != element_count(shape)) {
    site.refuse(kWellFormed, fmt::format("{} where {} is due", to_text(source.shape), to_text(shape)));
  } else if (source.constant) {
    return site.add_constant(source.constant->reshape(shape), source.quantization);
  }
  return site.add(litert::Reshape{}, {x}, shape, source.quantization);
}

TensorId with_rank(Site& site, TensorId x, size_t rank) {
  Shape shape = site.shape_of(x);
  if (shape.size() < rank) shape.insert(shape.begin(), rank - shape.size(), 1);
  return reshape(site, x, shape);
}

TensorId permute(Site& site, TensorId x, const Axes& axes) {
  if (std::ranges::is_sorted(axes)) return x;
  const litert::Tensor source = site.tensor(x);
  if (source.constant) return site.add_constant(source.constant->permute(axes), source.quantization);
  return site.add(litert::Permute{axes}, {x}, permuted(source.shape, axes), source.quantization);
}

TensorId slice(Site& site, TensorId x, const Shape& begin, const Shape& size) {
  if (site.shape_of(x) == size) return x;
  return site.add(litert::Slice{begin}, {x}, size, site.parameters_of(x));
}

TensorId slice(Site& site, TensorId x, int axis, int64_t start, int64_t count) {
  Shape size = site.shape_of(x);
  Shape begin(size.size());
  begin[axis] = start;
  size[axis] = count;
  return slice(site, x, begin, size);
}

TensorId concatenate(Site& site, const std::vector<TensorId>& parts, int axis) {
  if (parts.size() == 1) return parts[0];
  Shape shape = site.shape_of(parts[0]);
  shape[axis] = 0;
  for (const TensorId part : parts) shape[axis] += site.tensor(part).shape[axis];
  return site.add(litert::Concatenate{axis}, parts, shape, site.parameters_of(parts[0]));
}

TensorId pad(Site& site, TensorId x, const Shape& before, const Shape& after, int8_t fill, Code code) {
  Shape kept = site.shape_of(x);
  Shape padded = kept;
  Shape begin(kept.size());
  Shape leading(kept.size());
  for (size_t axis = 0; axis < kept.size(); ++axis) {
    begin[axis] = std::max<int64_t>(-before[axis], 0);
    leading[axis] = std::max<int64_t>(before[axis], 0);
    kept[axis] += std::min<int64_t>(after[axis], 0) - begin[axis];
    padded[axis] += before[axis] + after[axis];
  }
  x = slice(site, x, begin, kept);
  return padded == kept ? x : site.add(litert::Pad{code, leading, fill}, {x}, padded, site.parameters_of(x));
}

TensorId expand(Site& site, TensorId x, const Shape& shape) {
  if (site.shape_of(x) == shape) return x;
  site.rewrite(kBroadcast);
  if (const litert::Tensor source = site.tensor(x); source.constant) {
    return site.add_constant(source.constant->broadcast(shape), source.quantization);
  }
  // Copying in stages keeps the number of operands small however long the axis is.
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    constexpr int64_t kMostCopies = 16;
    while (site.tensor(x).shape[axis] < shape[axis]) {
      const int64_t size = site.tensor(x).shape[axis];
      std::vector<TensorId> parts(std::min(shape[axis] / size, kMostCopies), x);
      if (shape[axis] / size < kMostCopies && shape[axis] % size != 0) {
        parts.push_back(slice(site, x, axis, 0, shape[axis] % size));
      }
      x = concatenate(site, parts, axis);
    }
  }
  return x;
}

TensorId pointwise(Site& site, Code code, TensorId x, Quantization out) {
  return site.add(litert::Pointwise{code}, {x}, site.shape_of(x), out);
}

TensorId clip(Site& site, TensorId x, Range bounds) {
  const Quantization parameters = site.parameters_of(x);
  const Shape shape = site.shape_of(x);
  const auto bound = [&](Code code, int8_t stored) {
    const TensorId constant =
        site.add_constant(Array::of(DType::i8, Shape(shape.size(), 1), std::vector{stored}), parameters);
    x = site.add(litert::Pointwise{code}, {x, constant}, shape, parameters);
  };
  const int8_t high = parameters.quantize(bounds.high);
  // Where the bounds cross, PyTorch gives the upper one.
  const int8_t low = std::min(parameters.quantize(bounds.low), high);
  if (high < 127) bound(Code::minimum, high);
  if (low > -128) bound(Code::maximum, low);
  return x;
}

TensorId requantize(Site& site, TensorId x, Quantization out) {
  if (site.parameters_of(x) == out) return x;
  site.rewrite(kRequantize);
  return apply_affine(site, x, {}, out);
}

TensorId finish(Site& site, TensorId rounded, double rounding_error) {
  if (site.parameters_of(rounded) != site.out) site.afford(kResolution, rounding_error, site.slack);
  return requantize(site, rounded, site.out);
}

void check_ratio(Site& site, double input_scale, Quantization out) {
  site.at_most(kScaleRatio, input_scale / out.scale);
}

void check_overshoot(Site& site, double peak) {
  // The kernels narrow to 16 bits, then add the zero point, and only then clip.
  constexpr int kMostSteps = 32000;
  if (const double steps = peak / site.out.scale; steps > kMostSteps) {
    site.refuse(kOvershoot, fmt::format("{:.0f}", std::ceil(steps)), std::to_string(kMostSteps));
  }
}

}  // namespace neutrond::ops
