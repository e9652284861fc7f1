#pragma once

#include <optional>
#include <vector>

#include "compiler/ops/context.h"

namespace neutrond::ops {

inline constexpr Rewrite kScalarOperand{
    "scalar_operand",
    "A run of additions, multiplications and divisions by scalars or per-channel constants is one 1x1 "
    "depthwise convolution."};
inline constexpr Rewrite kStandaloneBatchNorm{"batch_norm",
                                              "A standalone batch norm is a 1x1 depthwise convolution."};

/// factor * x + offset, with one factor and offset, or one of each for every index of `axis`.
struct Affine {
  std::vector<double> factors{1};
  std::vector<double> offsets{0};
  std::optional<int> axis;

  bool is_identity() const { return !axis && factors[0] == 1 && offsets[0] == 0; }
};

TensorId apply_affine(Context& ctx, TensorId x, const Affine& affine, Quantization out);

/// clamp(affine(source), bounds): what a run of elementwise nodes with constant operands computes.
struct Chain {
  ValueId source{};
  Affine affine;
  Range bounds;
  std::vector<const Node*> nodes;  // From the result backwards.
};

/// The longest chain that computes `result` and does not reach behind `stop`. It may have no nodes.
Chain chain_to(const Context& ctx, ValueId result, std::optional<ValueId> stop = std::nullopt);

/// Lowers a chain that ends in the node's node.
TensorId lower_chain(Context& ctx, const Chain& chain);

}  // namespace neutrond::ops
