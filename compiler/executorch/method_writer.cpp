#include "compiler/executorch/method_writer.h"

#include <bit>
#include <optional>

#include "common/formats/pte/format.h"

namespace neutrond {
namespace {

using flatbuffers::Offset;

// C++ leaves the order of a call's arguments open, so no call here has two arguments that both write to
// the file: its bytes would depend on the compiler.
class MethodWriter {
 public:
  MethodWriter(flatbuffers::FlatBufferBuilder& out, const PlannedMethod& method)
      : out_(out),
        method_(method),
        graph_(method.graph),
        plan_(method.memory),
        tensors_(graph_.values.size()) {}

  Offset<pte::Method> run() {
    // A reader takes the first tensor at a place for the state, and later ones for its views.
    for (const ValueId owner : plan_.owners) {
      if (graph_[owner].is_state) slot(owner);
    }
    const SlotList inputs = slots(graph_.inputs);
    for (size_t i = 0; i < graph_.nodes.size(); ++i) write(graph_.nodes[i], plan_.steps[i]);
    const SlotList outputs = slots(graph_.outputs);

    const std::vector chains = {pte::CreateChainDirect(out_, &inputs, &outputs, &instructions_)};
    const auto pytrees =
        pte::CreatePytreesDirect(out_, graph_.input_spec.c_str(), graph_.output_spec.c_str());
    std::vector<int64_t> arena_sizes = {0};
    if (plan_.arena_bytes + method_.shared_arena_bytes > 0) arena_sizes.push_back(plan_.arena_bytes);
    if (method_.shared_arena_bytes > 0) arena_sizes.push_back(method_.shared_arena_bytes);
    return pte::CreateMethodDirect(out_, graph_.name.c_str(), pytrees, &slots_, &inputs, &outputs, &chains,
                                   &kernels_, &delegates_, &arena_sizes);
  }

 private:
  using SlotList = std::vector<int32_t>;

  void write(const Node& node, const MemoryPlan::Step& step) {
    if (step.emission == Emission::view) return;
    if (step.emission == Emission::view_and_clone) {
      const ValueId output = node.outputs[0];
      const int32_t view = add_view(std::get<ValueId>(node.arguments[0]), graph_.type(output));
      call_kernel("aten::clone", "out", {view, slot(None()), slot(output), slot(output)});
    } else if (node.delegate) {
      write_delegate_call(node, step);
    } else {
      write_kernel_call(node);
    }
  }

  void write_kernel_call(const Node& node) {
    SlotList arguments = slots(node.arguments);
    if (node.outputs_are_list) {
      arguments.push_back(slot(node.outputs));
    } else if (!node.overwrites) {
      for (const ValueId output : node.outputs) arguments.push_back(slot(output));
    }
    const bool returns_list = node.outputs_are_list || node.outputs.size() > 1;
    arguments.push_back(returns_list ? slot(node.outputs) : slot(node.outputs[0]));
    call_kernel(node.op, node.overload, arguments);
  }

  void call_kernel(const std::string& name, const std::string& overload, const SlotList& arguments) {
    const auto [known, is_new] = kernel_indices_.try_emplace({name, overload}, kernels_.size());
    if (is_new) kernels_.push_back(pte::CreateKernelDirect(out_, name.c_str(), overload.c_str()));
    add_instruction(pte::CreateKernelCallDirect(out_, known->second, &arguments));
  }

  void write_delegate_call(const Node& node, const MemoryPlan::Step& step) {
    SlotList arguments = slots(node.arguments);
    for (const ValueId output : node.outputs) arguments.push_back(slot(output));
    // No runtime uses this list. It tells a reader where the outputs begin.
    slot(node.outputs);

    const Delegate& delegate = *node.delegate;
    std::vector<Offset<pte::Scratch>> scratch;
    for (size_t i = 0; i < delegate.scratch_bytes.size(); ++i) {
      const auto place = allocation(pte::kMainArena, step.scratch_offsets[i]);
      scratch.push_back(pte::CreateScratch(out_, place, delegate.scratch_bytes[i]));
    }
    const int32_t index = delegate_index(delegate);
    add_instruction(
        pte::CreateDelegateCallDirect(out_, index, &arguments, scratch.empty() ? nullptr : &scratch));
  }

  int32_t delegate_index(const Delegate& delegate) {
    const auto [known, is_new] = delegate_indices_.try_emplace(&delegate);
    // The runtime keeps scratch with the delegate, so calls that have some cannot share one.
    if (!is_new && delegate.scratch_bytes.empty()) return known->second;
    std::vector<Offset<pte::Setting>> settings;
    for (const CompileSpec& spec : delegate.compile_specs) {
      const std::vector<uint8_t> value(spec.value.begin(), spec.value.end());
      settings.push_back(pte::CreateSettingDirect(out_, spec.key.c_str(), &value));
    }
    const auto payload = pte::CreatePayloadPlace(out_, 0, method_.payloads.at(&delegate));
    known->second = static_cast<int32_t>(delegates_.size());
    delegates_.push_back(pte::CreateBackendDirect(out_, delegate.backend.c_str(), payload, &settings));
    return known->second;
  }

  template <typename Action>
  void add_instruction(Offset<Action> action) {
    instructions_.push_back(
        pte::CreateInstruction(out_, pte::ActionTraits<Action>::enum_value, action.Union()));
  }

  SlotList slots(const std::vector<Argument>& arguments) {
    SlotList result;
    result.reserve(arguments.size() + 2);
    for (const Argument& argument : arguments) {
      result.push_back(std::visit([this](const auto& held) { return this->slot(held); }, argument));
    }
    return result;
  }

  int32_t slot(ValueId id) {
    std::optional<int32_t>& known = tensors_[index_of(id)];
    if (!known)
      known = plan_.owner_of(id) == id ? add_tensor(id, graph_.type(id)) : add_view(id, graph_.type(id));
    return *known;
  }

  int32_t add_view(ValueId base, const TensorType& type) {
    const ValueId owner = plan_.owner_of(base);
    if (type == graph_.type(owner)) return slot(owner);
    const int32_t view = add_tensor(owner, type);
    if (plan_.home_of(owner).memory == Memory::caller) {
      call_kernel(std::string(pte::kViewPrimitive), "default", {slot(owner), slot(type.shape), view});
    }
    return view;
  }

  int32_t add_tensor(ValueId owner, const TensorType& type) {
    const Value& value = graph_[owner];
    const MemoryPlan::Home& home = plan_.home_of(owner);
    Offset<pte::Allocation> place;
    if (home.memory == Memory::arena) place = allocation(pte::kMainArena, home.offset);
    if (home.memory == Memory::shared_arena) place = allocation(pte::kSharedArena, home.offset);

    // A view of state has neither the name nor the initial value.
    const bool is_state = value.is_state && type == value.type;
    Offset<pte::TensorExtras> extras;
    if (is_state && !value.qualified_name.empty()) {
      extras = pte::CreateTensorExtrasDirect(out_, 0, value.qualified_name.c_str());
    }
    const uint32_t buffer = is_state || value.constant ? method_.buffers[index_of(owner)] : 0;
    const std::vector<int32_t> sizes(type.shape.begin(), type.shape.end());
    const std::vector<uint8_t> dim_order(type.dim_order.begin(), type.dim_order.end());
    return add_slot(pte::CreateTensorDirect(out_, static_cast<int8_t>(type.dtype), 0, &sizes, &dim_order,
                                            buffer, place, 0, extras));
  }

  Offset<pte::Allocation> allocation(uint32_t arena, uint64_t offset) {
    return pte::CreateAllocation(out_, arena, static_cast<uint32_t>(offset), offset >> 32);
  }

  int32_t slot(None) {
    return pooled(pte::Content::Nothing, {}, [&] { return pte::CreateNothing(out_); });
  }
  int32_t slot(bool flag) {
    return pooled(pte::Content::Flag, {flag ? 1 : 0}, [&] { return pte::CreateFlag(out_, flag); });
  }
  int32_t slot(int64_t number) {
    return pooled(pte::Content::Integer, {number}, [&] { return pte::CreateInteger(out_, number); });
  }
  int32_t slot(double number) {
    return pooled(pte::Content::Real, {std::bit_cast<int64_t>(number)}, [&] {
      // FlatBuffers would take -0.0 for the default, and leave it out.
      out_.ForceDefaults(true);
      const auto real = pte::CreateReal(out_, number);
      out_.ForceDefaults(false);
      return real;
    });
  }
  int32_t slot(const IntList& list) {
    return pooled(pte::Content::Integers, list, [&] {
      const auto indices = slots_of<int64_t>(list);
      return pte::CreateIntegersDirect(out_, &indices);
    });
  }
  int32_t slot(const std::string& text) { return add_slot(pte::CreateText(out_, out_.CreateString(text))); }
  int32_t slot(const DoubleList& list) { return add_slot(pte::CreateRealsDirect(out_, &list)); }
  int32_t slot(const BoolList& list) { return add_slot(pte::CreateFlags(out_, out_.CreateVector(list))); }
  int32_t slot(const TensorList& list) {
    const auto indices = slots_of<int32_t>(list);
    return add_slot(pte::CreateTensorsDirect(out_, &indices));
  }
  int32_t slot(const std::optional<ValueId>& id) { return id ? slot(*id) : -1; }
  int32_t slot(const OptionalTensorList& list) {
    const auto indices = slots_of<int32_t>(list);
    return add_slot(pte::CreateOptionalTensorsDirect(out_, &indices));
  }

  template <typename Index, typename List>
  std::vector<Index> slots_of(const List& list) {
    std::vector<Index> indices;
    indices.reserve(list.size());
    for (const auto& item : list) indices.push_back(slot(item));
    return indices;
  }

  /// Equal literals share a slot, since each slot costs the firmware RAM.
  template <typename Create>
  int32_t pooled(pte::Content kind, const IntList& bits, Create create) {
    const auto [known, is_new] = literals_.try_emplace({kind, bits});
    if (is_new) known->second = add_slot(create());
    return known->second;
  }

  template <typename Content>
  int32_t add_slot(Offset<Content> content) {
    slots_.push_back(pte::CreateSlot(out_, pte::ContentTraits<Content>::enum_value, content.Union()));
    return static_cast<int32_t>(slots_.size() - 1);
  }

  flatbuffers::FlatBufferBuilder& out_;
  const PlannedMethod& method_;
  const Graph& graph_;
  const MemoryPlan& plan_;

  std::vector<Offset<pte::Slot>> slots_;
  std::vector<Offset<pte::Instruction>> instructions_;
  std::vector<Offset<pte::Kernel>> kernels_;
  std::vector<Offset<pte::Backend>> delegates_;

  std::vector<std::optional<int32_t>> tensors_;
  std::map<std::pair<pte::Content, IntList>, int32_t> literals_;
  std::map<std::pair<std::string, std::string>, int32_t> kernel_indices_;
  std::map<const Delegate*, int32_t> delegate_indices_;
};

}  // namespace

Offset<pte::Method> write_method(flatbuffers::FlatBufferBuilder& out, const PlannedMethod& method) {
  return MethodWriter(out, method).run();
}

}  // namespace neutrond
