#pragma once

#include <string_view>
#include <vector>

#include "compiler/aten/expansion.h"
#include "compiler/graph/sampling.h"

namespace neutrond::cpu {

/// Writes calls of other kernels that compute what one CPU call should. They need not mind dim orders.
class Substitution : public aten::Expansion {
 public:
  /// `unused` marks the values that nothing reads. Those beyond its end count as read.
  Substitution(Graph& graph, const std::vector<bool>& unused, const Call& call, std::vector<Node>& nodes)
      : Expansion(graph, call, nodes), unused_(unused) {}

  Graph& graph() { return graph_; }
  std::vector<Node>& calls() { return nodes_; }
  const TensorType& type_of(ValueId id) const { return graph_.type(id); }
  DType dtype_of(ValueId id) const { return graph_.type(id).dtype; }
  bool is_wanted(size_t output) const {
    return index_of(node.outputs[output]) >= unused_.size() || !unused_[index_of(node.outputs[output])];
  }

  /// Each of these returns a new value. Unless told, it has the element type of the first operand.
  ValueId compute(std::string_view kernel, std::vector<Argument> arguments, Shape shape,
                  std::optional<DType> dtype = std::nullopt);
  /// For an elementwise kernel, whose result has the shape to which its operands broadcast.
  ValueId each(std::string_view kernel, std::vector<Argument> arguments,
               std::optional<DType> dtype = std::nullopt);
  ValueId test(std::string_view kernel, std::vector<Argument> arguments) {
    return each(kernel, std::move(arguments), DType::boolean);
  }
  ValueId choose(ValueId condition, ValueId yes, ValueId no) {
    return each("where.self_out", {condition, yes, no}, dtype_of(yes));
  }
  /// Whether two elements are equal, or both NaN.
  ValueId same(ValueId a, ValueId b);
  ValueId reshape(ValueId source, const Shape& shape);
  ValueId cast(ValueId source, DType dtype);
  ValueId slice(ValueId source, int axis, int64_t start, int64_t end);
  /// Takes the given positions along an axis.
  ValueId pick(ValueId source, int axis, const std::vector<int64_t>& positions);
  /// 0, 1, 2 and so on, in the given shape.
  ValueId count_up(const Shape& shape);
  ValueId constant(double value, DType dtype);

  /// Makes a value with as many elements the node's result. Returns true, for a substitute to pass on.
  bool give(ValueId source, size_t output = 0);
  /// Calls the node's own kernel with other arguments.
  bool repeat_with(std::vector<Argument> arguments);

 private:
  const std::vector<bool>& unused_;
};

/// Returns false for a call that it cannot compute.
using Substitute = bool (*)(Substitution&);

/// Stands in for a kernel that a firmware lacks.
struct StandIn {
  Schema schema;
  size_t outputs;
  Substitute substitute;
};

std::vector<StandIn> pooling_stand_ins();
std::vector<StandIn> sorting_stand_ins();

/// The arguments of the `max_pool2d_with_indices` call that an adaptive max pool amounts to, if any does.
std::optional<std::vector<Argument>> as_plain_max_pool(const Graph& graph, const Node& node);

/// For a 2-D max pool.
bool has_empty_window(const Graph& graph, const Call& call);

inline bool is_floating(DType dtype) {
  return dtype == DType::f16 || dtype == DType::bf16 || dtype == DType::f32 || dtype == DType::f64;
}

}  // namespace neutrond::cpu
