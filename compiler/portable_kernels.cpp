#include "compiler/portable_kernels.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace neutrond {
namespace {

// As seen with ExecuTorch 1.4.1. The first six give wrong numbers, and the others stop the method.
constexpr auto kContiguousOnly = std::to_array<std::string_view>(
    {"aten::_log_softmax", "aten::_softmax", "aten::amax", "aten::amin", "aten::permute_copy",
     "aten::slice_copy", "aten::_adaptive_avg_pool2d", "aten::_native_batch_norm_legit_no_training",
     "aten::avg_pool2d", "aten::cat", "aten::expand_copy", "aten::index", "aten::pixel_unshuffle",
     "aten::reflection_pad2d", "aten::select_copy", "aten::split_copy", "aten::split_with_sizes_copy",
     "aten::sum"});
constexpr auto kOneOrderOnly = std::to_array<std::string_view>({"aten::add", "aten::sub", "aten::mul"});

bool mishandles(const Graph& method, const Node& node) {
  const auto is_among = [&](const auto& operators) {
    return std::ranges::find(operators, node.op) != operators.end();
  };
  const bool needs_contiguous = is_among(kContiguousOnly);
  if (!needs_contiguous && !is_among(kOneOrderOnly)) return false;
  std::vector<ValueId> tensors = tensors_in(node.arguments);
  tensors.insert(tensors.end(), node.outputs.begin(), node.outputs.end());
  const auto contiguous =
      std::ranges::count_if(tensors, [&](ValueId id) { return method.type(id).is_contiguous(); });
  return contiguous < std::ssize(tensors) && (needs_contiguous || contiguous > 0);
}

}  // namespace

std::optional<std::string> warn_of_dim_orders(const Graph& method, const MethodNeeds& needs) {
  std::vector<const Node*> nodes;
  for (size_t i = 0; i < method.nodes.size(); ++i) {
    if (!needs.elided[i] && mishandles(method, method.nodes[i])) nodes.push_back(&method.nodes[i]);
  }
  if (nodes.empty()) return std::nullopt;
  return fmt::format(
      "the CPU runs {}{} of {} on channels-last tensors, where ExecuTorch's portable kernels may fail or "
      "give wrong "
      "numbers. Export the model with contiguous tensors; the options for channels-last inputs and outputs "
      "are safe",
      nodes[0]->name, nodes.size() > 1 ? fmt::format(" and {} more nodes", nodes.size() - 1) : "",
      method.name);
}

}  // namespace neutrond
