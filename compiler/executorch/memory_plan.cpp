#include "compiler/executorch/memory_plan.h"

#include <algorithm>
#include <limits>

#include "common/formats/pte/format.h"
#include "compiler/executorch/arena.h"
#include "compiler/graph/arguments.h"
#include "compiler/graph/integer_steps.h"
#include "compiler/graph/movement.h"

namespace neutrond {
namespace {

/// XNNPACK's kernels read a little past the end of a tensor.
constexpr int64_t kXnnpackOverread = 64;

/// The input of a node whose output has the very same bytes.
std::optional<ValueId> copied_input(const Graph& graph, const Node& node) {
  // Strides count bytes and not elements, and the plain `_to_copy` may be asked for another dim order.
  if (node.outputs_are_list || match(node, "as_strided_copy|_to_copy")) return std::nullopt;
  const std::optional<Movement> movement = movement_of(graph, node);
  if (!movement || !movement->keeps_every_element_once()) return std::nullopt;
  const ValueId* input = movement->sources.data();
  const TensorType& in = graph.type(*input);
  const TensorType& out = graph.type(node.outputs[0]);
  if (movement->kind == Movement::Kind::permute) {
    return same_bytes(in.shape, in.dim_order, permuted(movement->permutation, out.dim_order))
               ? std::optional(*input)
               : std::nullopt;
  }
  const std::optional<Axes> order = order_after_reshape(in.shape, in.dim_order, out.shape);
  return order && same_bytes(out.shape, *order, out.dim_order) ? std::optional(*input) : std::nullopt;
}

/// Step 0 fills the inputs, node i runs at step i + 1, and the step after the last node takes the outputs.
class MemoryPlanner {
 public:
  MemoryPlanner(const Graph& graph, bool shares_state)
      : graph_(graph), shares_state_(shares_state), uses_(graph.values.size()) {
    plan_.steps.resize(graph.nodes.size());
    for (size_t i = 0; i < graph.values.size(); ++i) plan_.homes.push_back({static_cast<ValueId>(i)});
  }

  MemoryPlan run() {
    find_uses();
    for (size_t i = 0; i < graph_.nodes.size(); ++i) plan_.steps[i].emission = share_bytes(graph_.nodes[i]);
    find_owners();
    place();
    return std::move(plan_);
  }

 private:
  static constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

  struct Uses {
    int64_t first = 0;
    int64_t last = -1;
    int64_t last_shared = -1;  // By the values that have joined it so far.
    int64_t overwritten = kNever;
    bool is_input = false;
    bool is_output = false;
    bool is_fed_back = false;  // The caller copies it into an input, or an output into it.
  };

  Uses& uses(ValueId id) { return uses_[index_of(id)]; }
  int64_t last_step() const { return std::ssize(graph_.nodes) + 1; }

  void find_uses() {
    for (const ValueId input : tensors_in(graph_.inputs)) uses(input) = {.last = 0, .is_input = true};
    int64_t step = 0;
    for (const Node& node : graph_.nodes) {
      ++step;
      for (const ValueId operand : tensors_in(node.arguments)) uses(operand).last = step;
      for (const ValueId output : node.outputs) uses(output) = {.first = step, .last = step};
      if (node.overwrites) uses(*node.overwrites).overwritten = step;
    }
    for (const ValueId output : tensors_in(graph_.outputs)) {
      uses(output).last = last_step();
      uses(output).is_output = true;
    }
    for (const auto [input, output] : graph_.interface.feedback) {
      uses(std::get<ValueId>(graph_.inputs[input])).is_fed_back = true;
      uses(std::get<ValueId>(graph_.outputs[output])).is_fed_back = true;
    }
  }

  Memory memory_of(ValueId id) {
    const Value& value = graph_[id];
    const bool is_named_state = value.is_state && !value.qualified_name.empty();
    if (uses(id).last < 0 && !is_named_state) return Memory::unused;
    if (value.constant) return Memory::constant;
    if (value.caller_allocated && (uses(id).is_input || uses(id).is_output)) return Memory::caller;
    if (value.caller_allocated && is_named_state && !value.initial_state) return Memory::caller;
    return is_named_state && shares_state_ ? Memory::shared_arena : Memory::arena;
  }

  Emission share_bytes(const Node& node) {
    if (node.overwrites) join(node.outputs[0], *node.overwrites);
    const std::optional<ValueId> input = copied_input(graph_, node);
    if (!input) {
      if (!can_run_in_place(node)) return Emission::call;
      join(node.outputs[0], std::get<ValueId>(node.arguments[0]));
      return is_sign_cast(graph_, node) ? Emission::view : Emission::call;
    }
    const ValueId output = node.outputs[0];
    if (can_share(output, *input)) {
      join(output, *input);
      uses(output).overwritten = uses(*input).overwritten;
      return Emission::view;
    }
    const TensorType& in = graph_.type(*input);
    const TensorType& out = graph_.type(output);
    const bool kernel_copes = (in.is_contiguous() && out.is_contiguous()) ||
                              node.op.starts_with("dim_order_ops::") ||
                              (node.op == "aten::clone" && in == out);
    return kernel_copes ? Emission::call : Emission::view_and_clone;
  }

  bool can_share(ValueId view, ValueId base) {
    if (uses(view).overwritten != kNever || uses(view).last >= uses(base).overwritten) return false;
    if (!uses(view).is_output) return true;
    // An output stays where the program's caller expects it, and must not change with the state.
    const ValueId owner = plan_.owner_of(base);
    if (uses(owner).is_input && (uses(owner).is_fed_back || uses(view).is_fed_back)) return false;
    return memory_of(view) == Memory::arena && memory_of(owner) == Memory::arena && !graph_[owner].is_state;
  }

  /// Otherwise a camera's picture would be in the arena twice.
  bool can_run_in_place(const Node& node) {
    if (node.overwrites || !is_integer_step(graph_, node)) return false;
    const ValueId source = std::get<ValueId>(node.arguments[0]);
    const ValueId owner = plan_.owner_of(source);
    const TensorType& in = graph_.type(source);
    const TensorType& out = graph_.type(node.outputs[0]);
    const Uses& result = uses(node.outputs[0]);
    return in.bytes() == out.bytes() && in.dim_order == out.dim_order && !result.is_output &&
           std::max(uses(owner).last, uses(owner).last_shared) == result.first && !uses(owner).is_fed_back &&
           memory_of(owner) == Memory::arena && !graph_[owner].is_state;
  }

  void join(ValueId value, ValueId base) {
    const ValueId owner = plan_.homes[index_of(value)].owner = plan_.owner_of(base);
    uses(owner).last_shared = std::max(uses(owner).last_shared, uses(value).last);
  }

  /// In order of appearance, so that the plan does not depend on how values happen to be numbered.
  void find_owners() {
    const auto meet = [&](ValueId id) {
      MemoryPlan::Home& home = plan_.homes[index_of(id)];
      if (home.owner != id || home.memory != Memory::unused) return;
      home.memory = memory_of(id);
      if (home.memory != Memory::unused) plan_.owners.push_back(id);
    };
    std::ranges::for_each(tensors_in(graph_.inputs), meet);
    for (const Node& node : graph_.nodes) {
      std::ranges::for_each(tensors_in(node.arguments), meet);
      std::ranges::for_each(node.outputs, meet);
    }
    std::ranges::for_each(tensors_in(graph_.outputs), meet);
    for (size_t i = 0; i < graph_.values.size(); ++i) meet(static_cast<ValueId>(i));
  }

  void place() {
    for (size_t i = 0; i < uses_.size(); ++i) {
      Uses& owner = uses(plan_.homes[i].owner);
      owner.last = std::max(owner.last, uses_[i].last);
      // State overlaps no other input or output, so the caller may copy it and fill the inputs in any order.
      if (uses_[i].is_fed_back) {
        owner.first = 0;
        owner.last = last_step();
      }
    }

    std::vector<Lifetime> buffers;
    std::vector<int64_t*> offsets;
    const auto request = [&](int64_t bytes, int64_t first, int64_t last, int64_t& offset) {
      buffers.push_back({padded_size(bytes), first, last});
      offsets.push_back(&offset);
    };
    for (const ValueId id : plan_.owners) {
      MemoryPlan::Home& home = plan_.homes[index_of(id)];
      if (home.memory != Memory::arena) continue;
      request(graph_.type(id).bytes(), uses(id).first, graph_[id].is_state ? last_step() : uses(id).last,
              home.offset);
    }
    int64_t overread = 0;
    for (int64_t i = 0; i < std::ssize(graph_.nodes); ++i) {
      const Delegate* delegate = graph_.nodes[i].delegate.get();
      if (delegate == nullptr) continue;
      if (delegate->backend == pte::kXnnpackBackend) overread = kXnnpackOverread;
      std::vector<int64_t>& scratch = plan_.steps[i].scratch_offsets;
      scratch.resize(delegate->scratch_bytes.size());
      for (size_t k = 0; k < scratch.size(); ++k)
        request(delegate->scratch_bytes[k], i + 1, i + 1, scratch[k]);
    }

    const Arena arena = pack_arena(buffers);
    for (size_t i = 0; i < offsets.size(); ++i) *offsets[i] = arena.offsets[i];
    plan_.arena_bytes = arena.bytes + overread;
    count_live_bytes(buffers);
  }

  void count_live_bytes(const std::vector<Lifetime>& buffers) {
    std::vector<int64_t> change(last_step() + 2);
    for (const Lifetime& buffer : buffers) {
      change[buffer.first] += buffer.bytes;
      change[buffer.last + 1] -= buffer.bytes;
    }
    int64_t live = change[0];
    for (size_t i = 0; i < plan_.steps.size(); ++i) plan_.steps[i].live_bytes = live += change[i + 1];
  }

  const Graph& graph_;
  bool shares_state_;
  std::vector<Uses> uses_;
  MemoryPlan plan_;
};

}  // namespace

MemoryPlan plan_memory(const Graph& graph, bool shares_state) {
  return MemoryPlanner(graph, shares_state).run();
}

// An empty tensor takes room too, so that its arena exists and its address lies inside.
int64_t padded_size(int64_t bytes) { return round_up(std::max<int64_t>(bytes, 1), pte::kAlignment); }

}  // namespace neutrond
