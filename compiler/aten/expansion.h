#pragma once

#include <string_view>
#include <vector>

#include "compiler/graph/arguments.h"
#include "compiler/graph/graph.h"

namespace neutrond::aten {

/// Writes the edge nodes that stand for one ATen node. The one that writes its result takes its name.
class Expansion : public Call {
 public:
  Expansion(Graph& graph, const Call& call, std::vector<Node>& nodes)
      : Call(call), graph_(graph), nodes_(nodes) {}

  /// Copies, because adding a value moves the others.
  Shape shape_of(ValueId id) const { return graph_.type(id).shape; }
  Shape shape(std::string_view name) const { return shape_of(tensor(name)); }
  Shape input_shape() const { return shape_of(input()); }
  Shape result_shape() const { return shape_of(node.outputs[0]); }
  bool keeps_type() const { return graph_.type(input()).dtype == graph_.type(node.outputs[0]).dtype; }

  /// A new value, by default of the result's element type.
  ValueId value(Shape shape, std::optional<DType> dtype = std::nullopt);
  /// `kernel` is a name and an overload, as in "add.Scalar_out". Its namespace is aten unless it has one.
  void call(std::string_view kernel, std::vector<Argument> arguments, TensorList outputs);
  /// Returns a new value with the call's result.
  ValueId step(std::string_view kernel, std::vector<Argument> arguments, Shape shape);
  ValueId view(ValueId source, const Shape& shape);

  /// These write the node's result, and return true for a decomposition to pass on.
  bool finish(std::string_view kernel, std::vector<Argument> arguments);
  bool finish_with_view(ValueId source) { return finish("view_copy.out", {source, result_shape()}); }
  /// For a kernel that computes the result in another shape.
  bool finish_reshaped(std::string_view kernel, std::vector<Argument> arguments, const Shape& shape,
                       TensorList other_outputs = {});

 protected:
  Graph& graph_;
  std::vector<Node>& nodes_;

 private:
  int steps_ = 0;
};

struct Decomposition {
  Schema schema;  // Its names also stand for their in-place forms.
                  /// Returns false for arguments that it does not handle.
  bool (*expand)(Expansion&);
  /// PyTorch may return the first operand's own storage.
  bool aliases = false;
};

std::vector<Decomposition> layer_decompositions();
std::vector<Decomposition> elementwise_decompositions();
std::vector<Decomposition> view_decompositions();

}  // namespace neutrond::aten
