#pragma once

#include "compiler/ops/context.h"

// Arithmetic on tensors that are already lowered, with the checks that LiteRT's integers need. These take the
// result's parameters, so that a composite can be written from them.
namespace neutrond::ops {

/// To a shape of the same rank.
TensorId broadcast(Context& ctx, TensorId x, const Shape& shape);
/// ADD, SUB, MUL, MAXIMUM or MINIMUM, with PyTorch's broadcasting.
TensorId combine(Context& ctx, Code code, TensorId a, TensorId b, Quantization out);
/// `factor` times the sum over some sorted axes, which stay.
TensorId weighted_sum(Context& ctx, TensorId x, const Axes& axes, double factor, Quantization out);
/// The same real numbers, with other parameters.
TensorId requantize(Context& ctx, TensorId x, Quantization out);
/// Gives a result that its operator has already rounded the node's parameters, if the slack covers that.
TensorId finish(Context& ctx, TensorId rounded, double rounding_error);

/// Refuses scales so far apart that LiteRT's arithmetic would overflow.
void check_ratio(Context& ctx, double input_scale, Quantization out);
/// Refuses an ADD, SUB or MUL whose real result can be as large as `peak`, if that would not saturate.
void check_overshoot(Context& ctx, double peak, Quantization out);

/// These lower the node if it ends a decomposed hardswish or SiLU, or a decomposed linear resize.
std::optional<TensorId> lower_decomposed_swish(Context& ctx);
std::optional<TensorId> lower_decomposed_interpolation(Context& ctx);

}  // namespace neutrond::ops
