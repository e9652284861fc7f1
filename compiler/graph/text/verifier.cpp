#include "compiler/graph/text/verifier.h"

#include <algorithm>
#include <limits>
#include <set>
#include <string_view>

namespace neutrond {
namespace {

std::unexpected<Error> over_limit(std::string_view what, std::string seen, int64_t limit) {
  return std::unexpected(Error{.code = ErrorCode::limit_exceeded,
                               .message = fmt::format("{} is {}, and the limit is {}", what, seen, limit),
                               .seen = std::move(seen),
                               .limit = std::to_string(limit)});
}

bool fits(const std::optional<Array>& data, const TensorType& type) {
  return !data || (data->dtype() == type.dtype && data->shape() == type.shape);
}

/// A runtime reads names as C strings, and would take two of them for one.
Result<> check_name(std::string_view what, std::string_view name) {
  if (!name.contains('\0')) return {};
  return fail(ErrorCode::invalid_model, "the name of {} holds a zero byte", what);
}

Result<> check_kernel(const Node& node) {
  const auto is_visible = [](char c) { return c > ' ' && c <= '~'; };
  if (!std::ranges::all_of(node.op, is_visible) || !std::ranges::all_of(node.overload, is_visible)) {
    return fail(ErrorCode::invalid_model, "an operator's name must be ASCII, without spaces");
  }
  if (node.op == "executorch_prim::et_view") {
    return fail(ErrorCode::invalid_model, "et_view belongs to a memory plan; use aten::view_copy");
  }
  // A .pte file has no other way to tell an overwritten argument from an out argument.
  const auto is_target = [&](const Argument& argument) {
    return std::holds_alternative<ValueId>(argument) && std::get<ValueId>(argument) == node.overwrites;
  };
  if (works_in_place(node.op)) {
    if (!node.arguments.empty() && is_target(node.arguments.front())) return {};
    return fail(ErrorCode::invalid_model, "{} works in place, so it must overwrite its first argument",
                node.op);
  }
  if (node.overwrites &&
      (std::ranges::none_of(node.arguments, is_target) || is_target(node.arguments.back()))) {
    return fail(ErrorCode::invalid_model,
                "a kernel can overwrite only one of its arguments, and not the last");
  }
  return {};
}

class Verifier {
 public:
  Verifier(const Graph& graph, const GraphLimits& limits)
      : graph_(graph), limits_(limits), phases_(graph.values.size()) {}

  Result<> run() {
    RETURN_IF_ERROR(check_name("a method", graph_.name));
    for (const ValueId input : tensors_in(graph_.inputs))
      RETURN_IF_ERROR(within("the inputs", define(input)));
    for (const Node& node : graph_.nodes) {
      if (Result<> checked = check(node); !checked) {
        checked.error().node = node.name;
        return within(fmt::format("node {}", node.name), std::move(checked));
      }
    }
    for (const ValueId output : tensors_in(graph_.outputs))
      RETURN_IF_ERROR(within("the outputs", use(output)));
    return within("the state", check_state());
  }

 private:
  enum class Phase : uint8_t { undefined, live, overwritten };

  Result<> within(std::string_view place, Result<> result) const {
    if (!result) {
      result.error().message =
          fmt::format("in {} of method {}: {}", place, graph_.name, result.error().message);
    }
    return result;
  }

  Result<> check_range(ValueId id) const {
    if (index_of(id) < phases_.size()) return {};
    return fail(ErrorCode::invalid_model, "value {} does not exist", static_cast<int32_t>(id));
  }

  Result<> check(const Value& value) const {
    RETURN_IF_ERROR(verify(value.type, limits_));
    if (!fits(value.constant, value.type) || !fits(value.initial_state, value.type)) {
      return fail(ErrorCode::invalid_model, "the data of a tensor does not have its type, {}{}",
                  name_of(value.type.dtype), to_text(value.type.shape));
    }
    if (value.is_state && value.constant) return fail(ErrorCode::invalid_model, "state cannot be constant");
    if (value.initial_state && !value.is_state) {
      return fail(ErrorCode::invalid_model, "only state can have an initial value");
    }
    return {};
  }

  /// State counts even if nothing uses it, because a runtime can look it up by name.
  Result<> check_state() const {
    std::set<std::string_view> names;
    for (const Value& value : graph_.values) {
      if (!value.is_state) continue;
      RETURN_IF_ERROR(check(value));
      RETURN_IF_ERROR(check_name("a buffer", value.qualified_name));
      if (!value.qualified_name.empty() && !names.insert(value.qualified_name).second) {
        return fail(ErrorCode::invalid_model, "two buffers are named {}", value.qualified_name);
      }
    }
    return {};
  }

  Result<> define(ValueId id) {
    RETURN_IF_ERROR(check_range(id));
    const Value& value = graph_[id];
    if (phases_[index_of(id)] != Phase::undefined || value.constant || value.is_state) {
      return fail(ErrorCode::invalid_model, "value {} is defined twice", index_of(id));
    }
    phases_[index_of(id)] = Phase::live;
    return check(value);
  }

  Result<> use(ValueId id) {
    RETURN_IF_ERROR(check_range(id));
    Phase& phase = phases_[index_of(id)];
    if (phase == Phase::live) return {};
    if (phase == Phase::overwritten) {
      return fail(ErrorCode::invalid_model, "value {} is used after it was overwritten", index_of(id));
    }
    if (!graph_[id].constant && !graph_[id].is_state) {
      return fail(ErrorCode::invalid_model, "value {} is used before it is defined", index_of(id));
    }
    phase = Phase::live;
    return check(graph_[id]);
  }

  Result<> check(const Node& node) {
    if (node.op.empty() == (node.delegate == nullptr)) {
      return fail(ErrorCode::invalid_model, "a node must call either a kernel or a delegate");
    }
    if (node.outputs.empty() && (node.delegate || !node.outputs_are_list)) {
      return fail(ErrorCode::invalid_model, "a node must have an output");
    }
    for (const ValueId operand : tensors_in(node.arguments)) RETURN_IF_ERROR(use(operand));
    for (const ValueId output : node.outputs) RETURN_IF_ERROR(define(output));
    RETURN_IF_ERROR(node.delegate ? check_scratch(*node.delegate) : check_kernel(node));
    return node.overwrites ? check_overwrite(node) : Result<>();
  }

  Result<> check_scratch(const Delegate& delegate) const {
    for (const int64_t bytes : delegate.scratch_bytes) {
      if (bytes < 0) return fail(ErrorCode::invalid_model, "a scratch buffer has a negative size");
      if (bytes > limits_.max_tensor_bytes) {
        return over_limit("a scratch buffer's size in bytes", std::to_string(bytes),
                          limits_.max_tensor_bytes);
      }
    }
    return {};
  }

  Result<> check_overwrite(const Node& node) {
    const ValueId target = *node.overwrites;
    if (node.delegate) return fail(ErrorCode::invalid_model, "only a kernel can overwrite");
    if (graph_[target].constant) return fail(ErrorCode::invalid_model, "a constant cannot be overwritten");
    if (node.outputs_are_list || node.outputs.size() != 1 ||
        graph_.type(node.outputs[0]) != graph_.type(target)) {
      return fail(ErrorCode::invalid_model,
                  "a node that overwrites a tensor must have one output, of its type");
    }
    phases_[index_of(target)] = Phase::overwritten;
    return {};
  }

  const Graph& graph_;
  const GraphLimits& limits_;
  std::vector<Phase> phases_;
};

}  // namespace

Result<> verify_node_count(int64_t count, const GraphLimits& limits) {
  if (count <= limits.max_nodes) return {};
  return over_limit("the number of nodes", std::to_string(count), limits.max_nodes);
}

Result<> verify(const TensorType& type, const GraphLimits& limits) {
  if (std::ssize(type.shape) > limits.max_rank) {
    return over_limit("a tensor's rank", std::to_string(type.shape.size()), limits.max_rank);
  }
  if (!dtype_from_code(static_cast<int64_t>(type.dtype))) {
    return fail(ErrorCode::invalid_model, "a tensor has an unknown element type");
  }
  if (!is_permutation_of_rank(type.dim_order, type.shape.size())) {
    return fail(ErrorCode::invalid_model,
                "the dim order of a tensor of sizes {} does not name each axis once", to_text(type.shape));
  }
  if (std::ranges::any_of(type.shape, [](int64_t size) { return size < 0; })) {
    return fail(ErrorCode::invalid_model, "a tensor has a negative size: {}", to_text(type.shape));
  }
  // A size of 0 counts as 1, so that no partial product of an empty tensor's sizes can overflow.
  int64_t bytes = size_of(type.dtype);
  bool overflow = false;
  for (const int64_t size : type.shape) {
    overflow |= __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes);
  }
  if (overflow || bytes > limits.max_tensor_bytes) {
    return over_limit(
        fmt::format("the size in bytes of a tensor {}{}", name_of(type.dtype), to_text(type.shape)),
        overflow ? "2^63 or more" : std::to_string(bytes), limits.max_tensor_bytes);
  }
  constexpr int64_t kMaxSize = std::numeric_limits<int32_t>::max();  // What a .pte file can store.
  for (const int64_t size : type.shape) {
    if (size > kMaxSize) return over_limit("the size of a tensor's axis", std::to_string(size), kMaxSize);
  }
  return {};
}

Result<> verify(const Graph& graph, const GraphLimits& limits) {
  RETURN_IF_ERROR(verify_node_count(std::ssize(graph.nodes), limits));
  return Verifier(graph, limits).run();
}

Result<> verify(const Program& program, const GraphLimits& limits) {
  if (program.methods.empty()) return fail(ErrorCode::invalid_model, "the program has no method");
  int64_t nodes = 0;
  std::set<std::string_view> names;
  for (const Graph& method : program.methods) {
    nodes += std::ssize(method.nodes);
    if (!names.insert(method.name).second) {
      return fail(ErrorCode::invalid_model, "the program has two methods named {}", method.name);
    }
  }
  RETURN_IF_ERROR(verify_node_count(nodes, limits));
  std::set<std::string_view> keys;
  for (const NamedData& data : program.named_data) {
    if (!keys.insert(data.key).second) {
      return fail(ErrorCode::invalid_model, "the program has two blobs named {}", data.key);
    }
  }
  for (const Graph& method : program.methods) RETURN_IF_ERROR(verify(method, limits));
  return {};
}

}  // namespace neutrond
