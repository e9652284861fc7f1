#include "compiler/portable_kernels.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <string_view>

#include "compiler/passes/copies.h"

namespace neutrond {
namespace {

// As seen with ExecuTorch 1.4.1. The first six give wrong numbers, and the others stop the method.
constexpr auto kContiguousOnly = std::to_array<std::string_view>(
    {"aten::_log_softmax", "aten::_softmax", "aten::amax", "aten::amin", "aten::permute_copy",
     "aten::slice_copy", "aten::_adaptive_avg_pool2d", "aten::_native_batch_norm_legit_no_training",
     "aten::avg_pool2d", "aten::cat", "aten::expand_copy", "aten::index", "aten::mean",
     "aten::pixel_unshuffle", "aten::reflection_pad2d", "aten::select_copy", "aten::split_copy",
     "aten::split_with_sizes_copy", "aten::sum"});
constexpr auto kOneOrderOnly = std::to_array<std::string_view>({"aten::add", "aten::sub", "aten::mul"});

bool mishandles(const Graph& method, const Node& node) {
  if (node.overwrites) return false;
  const auto is_among = [&](const auto& operators) {
    return std::ranges::find(operators, node.op) != operators.end();
  };
  const bool needs_contiguous = is_among(kContiguousOnly);
  if (!needs_contiguous && !is_among(kOneOrderOnly)) return false;
  TensorList tensors = tensors_in(node.arguments);
  tensors.insert(tensors.end(), node.outputs.begin(), node.outputs.end());
  const auto contiguous =
      std::ranges::count_if(tensors, [&](ValueId id) { return method.type(id).is_contiguous(); });
  return contiguous < std::ssize(tensors) && (needs_contiguous || contiguous > 0);
}

/// The copy kernel knows only this order and the contiguous one.
bool is_channels_last(const TensorType& type) {
  return (type.rank() == 4 || type.rank() == 5) && type.dim_order == channels_last_order(type.shape.size());
}

ValueId add_contiguous_twin(Graph& method, ValueId id) {
  return method.add_value(TensorType::contiguous(method.type(id).dtype, method.type(id).shape));
}

void add_with_copies(Graph& method, Node node, std::vector<Node>& nodes) {
  const std::string name = node.name + " layout";
  std::map<ValueId, ValueId> twins;
  for (Argument& argument : node.arguments) {
    for_each_tensor(argument, [&](ValueId& id) {
      if (!is_channels_last(method.type(id))) return;
      const auto [twin, is_new] = twins.try_emplace(id);
      if (is_new) {
        twin->second = add_contiguous_twin(method, id);
        nodes.push_back(passes::copy_between(method, name, id, twin->second));
      }
      id = twin->second;
    });
  }
  std::vector<Node> after;
  for (ValueId& id : node.outputs) {
    if (!is_channels_last(method.type(id))) continue;
    const ValueId twin = add_contiguous_twin(method, id);
    after.push_back(passes::copy_between(method, name, twin, id));
    id = twin;
  }
  nodes.push_back(std::move(node));
  std::ranges::move(after, std::back_inserter(nodes));
}

}  // namespace

bool legalize_dim_orders(Graph& method, const MethodNeeds& needs) {
  std::vector<Node> nodes;
  nodes.reserve(method.nodes.size());
  for (size_t i = 0; i < method.nodes.size(); ++i) {
    if (!needs.elided[i] && mishandles(method, method.nodes[i])) {
      add_with_copies(method, std::move(method.nodes[i]), nodes);
    } else {
      nodes.push_back(std::move(method.nodes[i]));
    }
  }
  const bool changed = nodes.size() != method.nodes.size();
  method.nodes = std::move(nodes);
  return changed;
}

}  // namespace neutrond
