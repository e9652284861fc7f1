#pragma once

#include <array>
#include <optional>
#include <vector>

#include "compiler/ops/context.h"

namespace neutrond::ops {

/// Elementwise nodes that between them compute a function of one tensor.
struct Curve {
  ValueId source{};
  std::vector<const Node*> nodes;  // Each after those that it reads.
};

/// The nodes behind `result`, if they read one quantized tensor and no other lowering takes them all.
std::optional<Curve> curve_to(const Context& ctx, ValueId result);

/// The result for each stored number of a source with these parameters, from -128 up.
std::array<float, 256> tabulate(const Context& ctx, const Curve& curve, Quantization source);

/// Lowers a curve that ends in the context's node.
TensorId lower_curve(Context& ctx, const Curve& curve);

}  // namespace neutrond::ops
