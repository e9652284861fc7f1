#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "common/base/error.h"
#include "compiler/graph/arguments.h"
#include "compiler/graph/quantizers.h"
#include "compiler/litert/network.h"
#include "compiler/ops/rule.h"

namespace neutrond::ops {

using litert::Code;
using litert::TensorId;

struct Attempt;
struct Lowering;

/// Bounds the work on a long stretch of float nodes. An operand is lowered once for each use.
inline constexpr size_t kMostNodesInUnit = 32;

inline constexpr Rule kStretch{
    .id = "quantization.stretch",
    .demand = "Only about 32 nodes in a row may go without quantization between them.",
    .remedy = "Use a quantizer that observes more of the tensors between them."};
inline constexpr Rule kResolution{
    .id = "quantization.resolution",
    .demand =
        "A result's steps must not be much finer than those in which the NPU computes it: 1/256 for sigmoid, "
        "softmax and SiLU's gate, 1/128 for tanh, the input's for a resize or a large average, and the "
        "input's times the weights' for a bias.",
    .remedy = "Give the result those steps, or a wider range.",
    .is_numeric = true};

struct Range {
  double low = -INFINITY;
  double high = INFINITY;

  static Range of(Quantization parameters) { return {parameters.lowest(), parameters.highest()}; }
  double magnitude() const { return std::max(std::abs(low), std::abs(high)); }
};

/// What a node needs of an operand that has no parameters.
struct Need {
  Range range;           // Values outside may be clipped to it.
  double tolerance = 0;  // The error allowed on the others.
};

/// A node being lowered. Lowering runs backwards from a quantize node: each node is told the parameters
/// of its result, and asks for its operands.
///
/// After a broken rule every call still returns a tensor of the right shape, so a lowering need only stop
/// early where going on would be unsafe.
class Site {
 public:
  Site(Attempt& attempt, int node, ValueId result, Quantization out, double slack);

  const Graph& graph;
  const Node& node;
  const Target& target;
  const ValueId result;
  const Shape& shape;  // Of the result.
  /// The parameters that the result must have.
  const Quantization out;
  /// The error that the result may have before it is rounded to `out`, in real units.
  const double slack;

  /// Runs the node's lowering, and checks what it returns.
  TensorId lower(const Lowering& lowering);

  ValueId argument(size_t i) const { return tensor_at(node, i); }
  const Shape& shape_of(ValueId id) const { return graph.type(id).shape; }
  bool is_used(ValueId id) const;
  /// Copies, because adding a tensor moves the others.
  Shape shape_of(TensorId id) const { return tensor(id).shape; }
  Quantization parameters_of(TensorId id) const { return tensor(id).quantization; }
  const litert::Tensor& tensor(TensorId id) const;

  void refuse(const Rule& rule, std::string seen, std::string limit = {});
  /// Refuses a value above the rule's limit. Returns whether it is within.
  bool at_most(const Rule& rule, double seen);
  /// Refuses an error above the tolerance.
  void afford(const Rule& rule, double error, double tolerance);
  /// Refuses a node with more results than a payload has ports.
  bool fits_ports();
  /// Refuses the node's form, and returns a stand-in for its result.
  TensorId malformed(std::string seen);
  TensorId stand_in() { return stand_in(shape, out); }
  void rewrite(const Rewrite& rewrite);
  bool may_rewrite() const;

  /// An operand without error: it must be quantized, or a selection from a quantized tensor.
  TensorId exact(ValueId id) { return within(id, {}); }
  /// An operand with its own parameters, or else with some that meet the need.
  TensorId within(ValueId id, Need need);
  /// An operand with the result's parameters, for a node that commutes with rounding and clipping.
  TensorId like_result(ValueId id);
  /// A constant with parameters that fit its numbers, which must be within the tolerance of them.
  TensorId approximate(const std::vector<double>& numbers, const Shape& sizes, double tolerance);

  /// Whether the operand has parameters of its own, so that reading it costs no precision.
  bool is_exact(ValueId id) const { return own_parameters(id).has_value(); }
  /// Bounds that are known without lowering the operand.
  Range range_of(ValueId id) const;
  /// "f32 from sin_0", for a reason.
  std::string origin_of(ValueId id) const;
  /// The constant behind the dequantize node that writes `id`.
  std::optional<QuantizedConstant> quantized_constant(ValueId id) const;
  /// The elements of a constant, quantized or not.
  std::optional<std::vector<double>> constant_numbers(ValueId id) const;

  /// The node that writes a float operand, if it has this form. For matching decomposed operators.
  const Node* producer(ValueId id, std::string_view op, std::string_view signature) const;
  const Node* producer(ValueId id) const;
  /// Makes a matched node part of this one.
  void absorb(const Node& other);

  TensorId add(litert::Operation operation, std::vector<TensorId> inputs, Shape result_shape,
               Quantization parameters);
  TensorId add_constant(Array values, Quantization parameters);
  /// The tensor of an int8 value that another unit, or the CPU, writes.
  TensorId port(ValueId id, Quantization parameters);

 private:
  TensorId stand_in(Shape of, Quantization parameters);
  /// That of the node that writes an operand, or null.
  const Lowering* lowering_of(ValueId id) const;
  std::optional<Quantization> own_parameters(ValueId id) const;
  /// The operand itself, if it is int8 or dequantized from int8.
  std::optional<TensorId> leaf(ValueId id);
  TensorId produce(ValueId id, Quantization parameters, double allowed_error);
  TensorId refuse_operand(ValueId id, Quantization parameters);
  void join(int index);

  Attempt& attempt_;
  std::vector<int> nodes_;  // This node, then those absorbed.
};

}  // namespace neutrond::ops
