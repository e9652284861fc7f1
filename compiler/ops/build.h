#pragma once

#include <vector>

#include "compiler/ops/site.h"

// The steps that many lowerings use. Each adds nothing where it would change nothing, and works on
// constants at compile time where it can.
namespace neutrond::ops {

inline constexpr Rule kOvershoot{
    .id = "quantization.overshoot",
    .demand =
        "The largest sum or product that the operands allow may be at most 32000 steps of the result. Beyond "
        "that, LiteRT's vector kernels wrap around.",
    .remedy = "Calibrate with data that exercises this layer; its output range is tiny beside its inputs'.",
    .is_numeric = true};

TensorId reshape(Site& site, TensorId x, const Shape& shape);
/// Adds leading axes of size 1.
TensorId with_rank(Site& site, TensorId x, size_t rank);
TensorId permute(Site& site, TensorId x, const Axes& axes);
TensorId slice(Site& site, TensorId x, const Shape& begin, const Shape& size);
TensorId slice(Site& site, TensorId x, int axis, int64_t start, int64_t count);
/// The parts must share their parameters.
TensorId concatenate(Site& site, const std::vector<TensorId>& parts, int axis);
/// A negative amount crops.
TensorId pad(Site& site, TensorId x, const Shape& before, const Shape& after, int8_t fill,
             Code code = Code::padv2);
/// Broadcasts to a shape of the same rank.
TensorId expand(Site& site, TensorId x, const Shape& shape);

TensorId pointwise(Site& site, Code code, TensorId x, Quantization out);
/// Clips to real bounds, and keeps the parameters.
TensorId clip(Site& site, TensorId x, Range bounds);
/// The same real numbers, with other parameters.
TensorId requantize(Site& site, TensorId x, Quantization out);
/// Gives a result that its operator has already rounded the site's parameters, if the slack covers that.
TensorId finish(Site& site, TensorId rounded, double rounding_error);

/// Refuses scales so far apart that LiteRT's arithmetic would overflow.
void check_ratio(Site& site, double input_scale, Quantization out);
/// Refuses an ADD, SUB or MUL whose real result can be as large as `peak`, if that would not saturate.
void check_overshoot(Site& site, double peak);

}  // namespace neutrond::ops
