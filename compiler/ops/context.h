#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/graph/arguments.h"
#include "compiler/graph/quantizers.h"
#include "compiler/npu/builder.h"
#include "compiler/ops/rule.h"

namespace neutrond::ops {

using litert::Code;
using litert::kMaxTransposeRank;
using litert::kProbability;
using npu::Pair;
using npu::Range;
using npu::TensorId;

struct PendingUnit;
struct Operator;

/// Bounds the work on a long stretch of float nodes.
inline constexpr size_t kMostNodesInUnit = 32;

/// What a node needs of an operand that has no parameters.
struct Need {
  Range range;           // Values outside may be clipped to it.
  double tolerance = 0;  // The error allowed on the others.
};

/// A node being lowered: its arguments, and a builder for its steps. Lowering runs backwards from a quantize
/// node: each node is told the parameters of its result, and asks for its operands.
///
/// After a broken rule every call still returns a tensor of the right shape, so a lowering need only stop
/// early where going on would be unsafe.
class Context : public Call, public npu::Builder {
 public:
  Context(PendingUnit& pending, int index, ValueId result, Quantization out, double slack);

  const Graph& graph;
  const ValueId result;
  const Shape& shape;  // Of the result.
  /// The parameters that the result must have.
  const Quantization out;
  /// The error that the result may have before it is rounded to `out`, in real units.
  const double slack;

  /// Runs the node's lowering, and checks what it returns.
  TensorId lower();

  using Builder::shape_of;
  using Builder::tensor;
  using Call::tensor;
  const Shape& shape_of(ValueId id) const { return graph.type(id).shape; }
  bool is_used(ValueId id) const;

  /// Refuses an error above the tolerance.
  void afford(const Rule& rule, double error, double tolerance);
  /// Refuses a node with more results than a payload has ports.
  bool fits_ports();
  /// Refuses the node's form, and returns a stand-in for its result.
  TensorId malformed(const std::string& seen);
  TensorId stand_in() { return stand_in(shape, out); }
  TensorId stand_in(Shape of, Quantization parameters) { return tensors_.add({std::move(of), parameters}); }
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
  std::optional<Call> producer(ValueId id, const Schema& schema) const;
  const Node* producer(ValueId id) const;
  /// Makes a matched node part of this one.
  void absorb(const Node& other);

  /// The tensor of an int8 value that another unit, or the CPU, writes.
  TensorId port(ValueId id, Quantization parameters);

 private:
  void record(const Rule& rule, const std::string& seen, const std::string& limit) override;

  /// That of the node that writes an operand, or null.
  const Operator* row_of(ValueId id) const;
  std::optional<Quantization> own_parameters(ValueId id) const;
  /// The operand itself, if it is int8 or dequantized from int8.
  std::optional<TensorId> leaf(ValueId id);
  TensorId produce(ValueId id, Quantization parameters, double allowed_error);
  TensorId refuse_operand(ValueId id, Quantization parameters);
  void join(int index);

  PendingUnit& pending_;
};

}  // namespace neutrond::ops
