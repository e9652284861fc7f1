#include "compiler/cpu/dim_orders.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "compiler/cpu/tolerance.h"
#include "compiler/graph/arguments.h"
#include "compiler/graph/uses.h"
#include "compiler/passes/copies.h"

namespace neutrond::cpu {
namespace {

class Relayout {
 public:
  explicit Relayout(Graph& method) : graph_(method), uses_(method) {}

  void run(const std::vector<bool>& elided) && {
    for (size_t i = 0; i < elided.size(); ++i) {
      Node node = std::move(graph_.nodes[i]);
      name_ = node.name + " layout";
      if (elided[i] || (takes_its_dim_orders(graph_, node) && !follows_copies(node))) {
        prefer_contiguous_weights(node);
        nodes_.push_back(std::move(node));
      } else if (node.overwrites) {
        add_in_place(std::move(node));
      } else if (can_use_views(node)) {
        add_on_views(std::move(node));
      } else {
        add_on_copies(std::move(node));
      }
    }
    graph_.nodes = std::move(nodes_);
  }

 private:
  /// A copy, because adding a value moves the others.
  TensorType type(ValueId id) const { return graph_.type(id); }

  ValueId add_value(DType dtype, Shape shape) {
    return graph_.add_value(TensorType::contiguous(dtype, std::move(shape)));
  }

  void add_call(const char* op, std::vector<Argument> arguments, ValueId result) {
    nodes_.push_back(
        {.name = name_, .op = op, .overload = "out", .arguments = std::move(arguments), .outputs = {result}});
  }

  /// It leaves no instruction if the two tensors' bytes lie alike.
  void add_permutation(ValueId from, const Axes& axes, ValueId to) {
    add_call("aten::permute_copy", {from, IntList(axes.begin(), axes.end())}, to);
  }

  ValueId with_axes_in(const Axes& order, ValueId id) {
    const ValueId result = add_value(type(id).dtype, permuted(type(id).shape, order));
    add_permutation(id, order, result);
    return result;
  }

  /// One of the two is contiguous. An order that the copy kernel does not know is a view of a permutation.
  void add_copy(ValueId from, ValueId to) {
    if (is_channels_last(type(from)) || is_channels_last(type(to))) {
      nodes_.push_back(passes::copy_between(graph_, name_, from, to));
    } else {
      const Axes order = type(type(from).is_contiguous() ? to : from).dim_order;
      add_permutation(with_axes_in(order, from), inverse(order), to);
    }
  }

  ValueId copy_of(ValueId id) {
    if (graph_[id].constant) return graph_.add_constant(*graph_[id].constant);
    const ValueId twin = add_value(type(id).dtype, type(id).shape);
    add_copy(id, twin);
    return twin;
  }

  ValueId contiguous(ValueId id) {
    if (type(id).is_contiguous()) return id;
    if (uses_.is_mutable(id)) return copy_of(id);
    const auto known = twins_.find(id);
    return known != twins_.end() ? known->second : twins_[id] = copy_of(id);
  }

  /// Whether an elementwise call reads only results that were computed contiguous. If it does the same, a
  /// chain of calls needs one copy at its end, and none between them.
  bool follows_copies(const Node& node) const {
    const TensorList operands = tensors_in(node.arguments);
    const auto is_copied = [&](ValueId id) { return copied_back_.contains(id); };
    const auto is_at_hand = [&](ValueId id) { return is_copied(id) || graph_.type(id).is_contiguous(); };
    return std::ranges::any_of(operands, is_copied) && is_elementwise(node) &&
           std::ranges::all_of(operands, is_at_hand);
  }

  /// A convolution takes its weights in either order, so those that were just dequantized need no copy.
  void prefer_contiguous_weights(Node& node) const {
    if (node.op != "aten::convolution" || node.arguments.size() < 2) return;
    auto* weights = std::get_if<ValueId>(&node.arguments[1]);
    if (weights && copied_back_.contains(*weights)) *weights = twins_.at(*weights);
  }

  bool can_use_views(const Node& node) const {
    if (!is_elementwise(node) || follows_copies(node)) return false;
    const TensorType& result = graph_.type(node.outputs[0]);
    return !result.is_contiguous() && std::ranges::all_of(tensors_in(node.arguments), [&](ValueId id) {
      return broadcast_shape(graph_.type(id).shape, result.shape) == result.shape;
    });
  }

  /// An elementwise kernel may as well see every tensor's axes in the order of the result's bytes.
  void add_on_views(Node node) {
    const ValueId result = node.outputs[0];
    const Axes order = type(result).dim_order;
    for (Argument& argument : node.arguments) {
      for_each_tensor(argument, [&](ValueId& id) {
        if (type(id).rank() == 0) return;
        Shape shape = type(id).shape;
        shape.insert(shape.begin(), order.size() - shape.size(), 1);
        if (graph_[id].constant) {
          id = graph_.add_constant(graph_[id].constant->reshape(shape).permute(order));
          return;
        }
        if (shape != type(id).shape) {
          const ValueId source = contiguous(id);
          id = add_value(type(id).dtype, shape);
          add_call("aten::view_copy", {source, shape}, id);
        }
        id = with_axes_in(order, same_bytes(shape, type(id).dim_order, order) ? id : contiguous(id));
      });
    }
    const ValueId computed = add_value(type(result).dtype, permuted(type(result).shape, order));
    node.outputs = {computed};
    nodes_.push_back(std::move(node));
    add_permutation(computed, inverse(order), result);
  }

  void make_operands_contiguous(Node& node) {
    // Strides count the operand's elements as they lie in memory.
    const bool wants_bytes = node.op == "aten::as_strided_copy";
    for (Argument& argument : node.arguments) {
      for_each_tensor(argument, [&](ValueId& id) {
        if (type(id).is_contiguous()) return;
        id = wants_bytes ? with_axes_in(type(id).dim_order, id) : contiguous(id);
      });
    }
    if (node.op.starts_with("dim_order_ops::") && !node.arguments.empty()) node.arguments.back() = None{};
  }

  void add_on_copies(Node node) {
    make_operands_contiguous(node);
    std::vector<std::pair<ValueId, ValueId>> results;
    for (ValueId& id : node.outputs) {
      if (type(id).is_contiguous()) continue;
      const ValueId result = std::exchange(id, add_value(type(id).dtype, type(id).shape));
      results.emplace_back(id, result);
    }
    nodes_.push_back(std::move(node));
    for (const auto& [twin, result] : results) {
      add_copy(twin, result);
      if (uses_.is_mutable(result)) continue;
      twins_[result] = twin;
      copied_back_.insert(result);
    }
  }

  /// A target in another order is changed in a copy, which then overwrites it.
  void add_in_place(Node node) {
    const ValueId target = *node.overwrites;
    const ValueId result = node.outputs[0];
    const TensorType wanted = type(target);
    if (!wanted.is_contiguous()) {
      node.overwrites = copy_of(target);
      node.outputs = {add_value(wanted.dtype, wanted.shape)};
      for (Argument& argument : node.arguments) {
        for_each_tensor(argument, [&](ValueId& id) { id = id == target ? *node.overwrites : id; });
      }
    }
    make_operands_contiguous(node);
    const ValueId changed = node.outputs[0];
    nodes_.push_back(std::move(node));
    if (wanted.is_contiguous()) return;
    const ValueId source = graph_.add_value(wanted);
    add_copy(changed, source);
    nodes_.push_back({.name = name_,
                      .op = "aten::copy_",
                      .arguments = {target, source, false},
                      .outputs = {result},
                      .overwrites = target});
  }

  Graph& graph_;
  Uses uses_;
  std::vector<Node> nodes_;
  std::string name_;                  // For the nodes around the current one.
  std::map<ValueId, ValueId> twins_;  // Contiguous tensors with the same elements.
  std::set<ValueId> copied_back_;     // Results whose twin is what their kernel wrote.
};

}  // namespace

bool legalize_dim_orders(Graph& method, const std::vector<bool>& elided) {
  for (size_t i = 0; i < elided.size(); ++i) {
    if (elided[i] || takes_its_dim_orders(method, method.nodes[i])) continue;
    Relayout(method).run(elided);
    return true;
  }
  return false;
}

}  // namespace neutrond::cpu
