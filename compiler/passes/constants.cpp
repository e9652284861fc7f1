#include <algorithm>

#include "compiler/graph/movement.h"
#include "compiler/graph/quantizers.h"
#include "compiler/passes/evaluate.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace neutrond::passes {
namespace {

/// A result that is larger than its operands makes the program larger, so only small ones are folded.
constexpr int64_t kMostNewElements = int64_t{16} * 1024;

/// Where a per-channel axis ends up after a movement. Nothing, if it is merged, split or cut.
std::optional<int> axis_after(const Movement& movement, int axis, const Shape& from, const Shape& to) {
  if (movement.kind == Movement::Kind::permute) return inverse(movement.permutation)[axis];
  if (movement.kind == Movement::Kind::slice) {
    return from.size() == to.size() ? std::optional(axis) : std::nullopt;
  }
  const int64_t outer = element_count(std::span(from).first(axis));
  for (int i = 0; i < std::ssize(to); ++i) {
    if (to[i] == from[axis] && element_count(std::span(to).first(i)) == outer) return i;
  }
  return std::nullopt;
}

class ConstantFolder {
 public:
  explicit ConstantFolder(Graph& graph) : graph_(graph) {
    // Tensors may share their bytes, so the largest is the only safe measure of what the input holds.
    int64_t largest = 0;
    for (const Value& value : graph.values) {
      if (value.constant) largest = std::max(largest, value.type.elements());
    }
    elements_left_ = 256 * (largest + kMostNewElements);
  }

  bool fold(Rewriter& rewriter, const Node& node) {
    const std::optional<Movement> movement = movement_of(graph_, node);
    const bool is_view = movement && movement->kind != Movement::Kind::concatenate;
    if (is_view && move_weights(rewriter, node, *movement)) return true;
    if (std::ranges::any_of(node.outputs, [&](ValueId id) { return rewriter.uses().is_output(id); }))
      return false;
    return is_view ? move_constant(node, *movement) : compute(node);
  }

 private:
  /// Keeps a long chain of nodes on one large constant from costing their product.
  bool afford(int64_t elements) {
    if (elements > elements_left_) return false;
    elements_left_ -= elements;
    return true;
  }

  bool compute(const Node& node) {
    if (node.outputs.size() != 1 || is_dequantize(node)) return false;
    int64_t allowed = kMostNewElements;
    for (const ValueId id : tensors_in(node.arguments)) {
      if (graph_[id].constant) {
        allowed = std::max(allowed, graph_.type(id).elements());
      } else if (node.op != "aten::full_like") {
        return false;
      }
    }
    const int64_t elements = graph_.type(node.outputs[0]).elements();
    if (elements > allowed || !afford(elements)) return false;
    graph_[node.outputs[0]].constant = evaluate(graph_, node);
    return graph_[node.outputs[0]].constant.has_value();
  }

  bool move_constant(const Node& node, const Movement& movement) {
    const std::optional<Array>& source = graph_[movement.sources[0]].constant;
    if (!source || !afford(source->elements())) return false;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      Value& result = graph_[node.outputs[i]];
      result.constant = movement.apply(*source, i, result.type.shape);
    }
    return true;
  }

  bool move_weights(Rewriter& rewriter, const Node& node, const Movement& movement) {
    const Node* dequantize = rewriter.producer(movement.sources[0]);
    if (!dequantize || !is_dequantize(*dequantize)) return false;
    const std::optional<QuantizedConstant> weights = as_quantized_constant(graph_, *dequantize);
    if (!weights) return false;
    std::optional<int> axis;
    if (weights->axis) {
      axis =
          axis_after(movement, *weights->axis, weights->values.shape(), graph_.type(node.outputs[0]).shape);
      if (!axis) return false;
    }
    if (!afford(weights->values.elements())) return false;

    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const TensorType type = graph_.type(node.outputs[i]);
      Node moved = *dequantize;
      const ValueId values = graph_.add_constant(movement.apply(weights->values, i, type.shape));
      graph_[values].type.dim_order = type.dim_order;
      moved.arguments[0] = values;
      moved.outputs = {node.outputs[i]};
      if (axis) moved.arguments[3] = int64_t{*axis};
      if (axis && movement.kind == Movement::Kind::slice && movement.axis == *axis) {
        for (const size_t parameter : {1, 2}) {
          const auto* id = std::get_if<ValueId>(&moved.arguments[parameter]);
          if (!id) continue;
          const Array& all = *graph_[*id].constant;
          moved.arguments[parameter] = graph_.add_constant(
              all.reshape({all.elements()}).slice(0, movement.starts[i], movement.counts[i], movement.step));
        }
      }
      rewriter.add(std::move(moved));
    }
    return true;
  }

  Graph& graph_;
  int64_t elements_left_ = 0;
};

}  // namespace

void fold_constants(Graph& graph) {
  ConstantFolder folder(graph);
  Rewriter::sweep(graph, [&](Rewriter& rewriter, const Node& node) { return folder.fold(rewriter, node); });
}

}  // namespace neutrond::passes
