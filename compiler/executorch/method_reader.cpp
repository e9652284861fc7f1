#include "compiler/executorch/method_reader.h"

#include <algorithm>
#include <map>
#include <span>

#include "common/formats/pte/format.h"
#include "compiler/executorch/delegate_ports.h"
#include "compiler/executorch/tensor_tracker.h"
#include "compiler/graph/text/verifier.h"

namespace neutrond {
namespace {

using Slots = absl::InlinedVector<int32_t, 12>;
using SlotSpan = std::span<const int32_t>;

bool ends_with(SlotSpan slots, SlotSpan end) {
  return end.size() <= slots.size() && std::ranges::equal(slots.last(end.size()), end);
}

class MethodReader {
 public:
  MethodReader(PteFile& file, const pte::Method& method)
      : file_(file), method_(method), tensors_(file, graph_) {}

  Result<Graph> run(const GraphLimits& limits) {
    RETURN_IF_ERROR(tensors_.scan(method_, limits));
    RETURN_IF_ERROR(read_signature());
    const pte::Chain& chain = *method_.chains()->Get(0);
    const auto& instructions = or_empty(chain.instructions());
    const bool has_stacks = or_empty(chain.stacks()).size() == instructions.size();
    graph_.nodes.reserve(instructions.size());
    for (size_t i = 0; i < instructions.size(); ++i) {
      RETURN_IF_ERROR(read_instruction(*instructions[i], has_stacks ? chain.stacks()->Get(i) : nullptr));
    }
    ASSIGN_OR_RETURN(const Slots outputs, list<Slots>(method_.outputs()));
    ASSIGN_OR_RETURN(graph_.outputs, arguments(outputs));
    RETURN_IF_ERROR(tensors_.finish());
    return std::move(graph_);
  }

 private:
  Result<> read_signature() {
    ASSIGN_OR_RETURN(graph_.name, file_.text(method_.name()));
    if (const pte::Pytrees* pytrees = method_.pytrees()) {
      ASSIGN_OR_RETURN(graph_.input_spec, file_.text(pytrees->inputs()));
      ASSIGN_OR_RETURN(graph_.output_spec, file_.text(pytrees->outputs()));
    }
    for (const int32_t slot : or_empty(method_.inputs())) {
      if (content<pte::Tensor>(slot) != nullptr) {
        ASSIGN_OR_RETURN(graph_.inputs.emplace_back(), tensors_.write(slot, /*may_go_unused=*/true));
      } else {
        ASSIGN_OR_RETURN(graph_.inputs.emplace_back(), argument(slot));
      }
    }
    return {};
  }

  Result<> read_instruction(const pte::Instruction& instruction, const pte::Stack* stack) {
    RETURN_IF_ERROR(file_.spend(sizeof(Node)));
    Node node;
    if (const pte::KernelCall* call = instruction.action_as_KernelCall()) {
      RETURN_IF_ERROR(read_kernel(call->kernel(), node));
      ASSIGN_OR_RETURN(const Slots slots, list<Slots>(call->arguments()));
      if (node.op == pte::kViewPrimitive && slots.size() >= 3) return tensors_.alias(slots[0], slots[2]);
      RETURN_IF_ERROR(read_kernel_call(slots, node));
    } else if (const pte::DelegateCall* delegate_call = instruction.action_as_DelegateCall()) {
      RETURN_IF_ERROR(read_delegate_call(*delegate_call, node));
    } else if (instruction.action_type() == pte::Action::Free) {
      return {};
    } else {
      return damaged("it has an unknown instruction");
    }
    if (stack != nullptr) RETURN_IF_ERROR(read_source(*stack, node));
    graph_.nodes.push_back(std::move(node));
    return {};
  }

  Result<> read_kernel(int32_t index, Node& node) {
    const pte::Kernel* kernel = table_at(method_.kernels(), index);
    if (kernel == nullptr) return damaged("operator {} does not exist", index);
    ASSIGN_OR_RETURN(node.op, file_.text(kernel->name()));
    ASSIGN_OR_RETURN(node.overload, file_.text(kernel->overload()));
    return {};
  }

  /// The last slot is the returned value, which repeats the out arguments and so tells them from the rest.
  Result<> read_kernel_call(SlotSpan slots, Node& node) {
    if (slots.size() < 2) return damaged("a call of {} has too few arguments", node.op);
    const int32_t returned = slots.back();
    slots = slots.first(slots.size() - 1);

    Slots outputs = {returned};
    if (const auto* several = content<pte::Tensors>(returned)) {
      ASSIGN_OR_RETURN(outputs, list<Slots>(several->indices()));
      if (lists_exactly(slots.back(), outputs)) {
        node.outputs_are_list = true;
        return read_operands(slots.first(slots.size() - 1), outputs, node);
      }
    } else if (content<pte::Tensor>(returned) == nullptr) {
      return fail(ErrorCode::unsupported_model,
                  "the program computes a number with {}, as dynamic shapes and Tensor.item() do. Export it "
                  "with static shapes, and keep all values in tensors.",
                  node.op);
    } else if (works_in_place(node.op)) {
      return read_in_place_call(slots, slots.front(), returned, node);
    } else if (slots.back() != returned && std::ranges::find(slots, returned) != slots.end()) {
      return read_in_place_call(slots, returned, returned, node);
    }
    if (!ends_with(slots, outputs)) {
      return fail(ErrorCode::unsupported_model,
                  "the program calls {} without out arguments. Give that operator an out variant.", node.op);
    }
    return read_operands(slots.first(slots.size() - outputs.size()), outputs, node);
  }

  Result<> read_in_place_call(SlotSpan slots, int32_t target, int32_t returned, Node& node) {
    ASSIGN_OR_RETURN(node.arguments, arguments(slots));
    ASSIGN_OR_RETURN(node.overwrites, tensors_.read(target));
    ASSIGN_OR_RETURN(node.outputs.emplace_back(), tensors_.overwrite(target, returned));
    return {};
  }

  Result<> read_operands(SlotSpan inputs, SlotSpan outputs, Node& node) {
    ASSIGN_OR_RETURN(node.arguments, arguments(inputs));
    for (const int32_t slot : outputs) {
      ASSIGN_OR_RETURN(node.outputs.emplace_back(), tensors_.write(slot, outputs.size() > 1));
    }
    return {};
  }

  Result<> read_delegate_call(const pte::DelegateCall& call, Node& node) {
    ASSIGN_OR_RETURN(node.delegate, delegate(call));
    ASSIGN_OR_RETURN(const Slots slots, list<Slots>(call.arguments()));
    if (slots.empty()) return damaged("a delegate call has no arguments");
    ASSIGN_OR_RETURN(const size_t count, output_count(*node.delegate, slots));
    return read_operands(SlotSpan(slots).first(slots.size() - count), SlotSpan(slots).last(count), node);
  }

  /// An input that is a view can look just like an output that reuses a dead tensor's memory.
  Result<size_t> output_count(const Delegate& delegate, SlotSpan slots) {
    // Our own writer lists the outputs in the slot that follows them.
    if (const auto* listed = content<pte::Tensors>(int64_t{slots.back()} + 1)) {
      ASSIGN_OR_RETURN(const Slots outputs, list<Slots>(listed->indices()));
      if (!outputs.empty() && ends_with(slots, outputs)) return outputs.size();
    }
    if (const auto count = output_count_in_payload(delegate, slots.size())) return *count;

    // The exporter gives the outputs consecutive slots.
    size_t first = slots.size() - 1;
    for (; first > 0 && int64_t{slots[first - 1]} + 1 == slots[first]; --first) {
      const std::optional<bool> is_output = tensors_.is_written_next(slots[first - 1]);
      if (!is_output) {
        return fail(ErrorCode::unsupported_model,
                    "the program does not show which arguments of a delegate call are its outputs. Compile "
                    "the edge program from Python, or leave the other backend out.");
      }
      if (!*is_output) break;
    }
    return slots.size() - first;
  }

  /// Calls of one entry share a Delegate, since the runtime gives them one handle.
  Result<std::shared_ptr<const Delegate>> delegate(const pte::DelegateCall& call) {
    const auto& scratch = or_empty(call.scratch());
    std::shared_ptr<const Delegate>& shared = delegates_[call.delegate()];
    if (shared && shared->scratch_bytes.empty() && scratch.size() == 0) return shared;

    const pte::Backend* backend = table_at(method_.delegates(), call.delegate());
    if (backend == nullptr) return damaged("delegate {} does not exist", call.delegate());
    Delegate result;
    ASSIGN_OR_RETURN(result.backend, file_.text(backend->id()));
    ASSIGN_OR_RETURN(result.payload, file_.payload(backend->payload()));
    for (const pte::Setting* setting : or_empty(backend->settings())) {
      const auto& value = or_empty(setting->value());
      RETURN_IF_ERROR(file_.spend(sizeof(CompileSpec) + value.size()));
      ASSIGN_OR_RETURN(std::string key, file_.text(setting->key()));
      result.compile_specs.push_back({std::move(key), std::string(value.begin(), value.end())});
    }
    for (const pte::Scratch* buffer : scratch) {
      result.scratch_bytes.push_back(static_cast<int64_t>(buffer->bytes()));
    }
    return shared = std::make_shared<const Delegate>(std::move(result));
  }

  Result<> read_source(const pte::Stack& stack, Node& node) {
    std::vector<SourceFrame> frames;
    for (const pte::Frame* table : or_empty(stack.frames())) {
      RETURN_IF_ERROR(file_.spend(sizeof(SourceFrame)));
      SourceFrame& frame = frames.emplace_back(SourceFrame{.line = table->line()});
      ASSIGN_OR_RETURN(frame.file, file_.text(table->file()));
      ASSIGN_OR_RETURN(frame.function, file_.text(table->function()));
      ASSIGN_OR_RETURN(frame.text, file_.text(table->text()));
    }
    if (!frames.empty()) node.source = std::make_shared<const std::vector<SourceFrame>>(std::move(frames));
    return {};
  }

  Result<std::vector<Argument>> arguments(SlotSpan slots) {
    std::vector<Argument> result;
    result.reserve(slots.size());
    for (const int32_t slot : slots) {
      ASSIGN_OR_RETURN(result.emplace_back(), argument(slot));
    }
    return result;
  }

  Result<Argument> argument(int32_t slot) {
    RETURN_IF_ERROR(file_.spend(sizeof(Argument)));
    if (content<pte::Tensor>(slot) != nullptr) return tensors_.read(slot);
    if (const auto* integer = content<pte::Integer>(slot)) return integer->value();
    if (const auto* flag = content<pte::Flag>(slot)) return flag->value();
    if (const auto* real = content<pte::Real>(slot)) return real->value();
    if (const auto* text = content<pte::Text>(slot)) return file_.text(text->value());
    if (const auto* integers = content<pte::Integers>(slot)) return integer_list(*integers);
    if (const auto* reals = content<pte::Reals>(slot)) return list<DoubleList>(reals->items());
    if (const auto* flags = content<pte::Flags>(slot)) return list<BoolList>(flags->items());
    if (const auto* tensors = content<pte::Tensors>(slot)) return tensor_list<TensorList>(tensors->indices());
    if (const auto* optionals = content<pte::OptionalTensors>(slot)) {
      return tensor_list<OptionalTensorList>(optionals->indices());
    }
    if (is_none(slot)) return None();
    return damaged("value {} does not exist", slot);
  }

  Result<Argument> integer_list(const pte::Integers& integers) {
    ASSIGN_OR_RETURN(IntList items, list<IntList>(integers.indices()));
    for (int64_t& item : items) {
      const auto* integer = content<pte::Integer>(item);
      if (integer == nullptr) return damaged("value {} is not an integer", item);
      item = integer->value();
    }
    return items;
  }

  template <typename List>
  Result<Argument> tensor_list(const flatbuffers::Vector<int32_t>* indices) {
    ASSIGN_OR_RETURN(const Slots slots, list<Slots>(indices));
    List items(slots.size());
    for (size_t i = 0; i < slots.size(); ++i) {
      if (std::is_same_v<List, OptionalTensorList> && (slots[i] == -1 || is_none(slots[i]))) continue;
      ASSIGN_OR_RETURN(items[i], tensors_.read(slots[i]));
    }
    return items;
  }

  template <typename List, typename From>
  Result<List> list(const flatbuffers::Vector<From>* vector) {
    RETURN_IF_ERROR(file_.spend(sizeof(typename List::value_type) * or_empty(vector).size()));
    return numbers_in<List>(vector);
  }

  /// Null if the slot does not exist, or holds something else.
  template <typename Table>
  const Table* content(int64_t index) const {
    const pte::Slot* slot = table_at(method_.slots(), index);
    return slot != nullptr ? slot->content_as<Table>() : nullptr;
  }

  bool is_none(int32_t slot) const { return content<pte::Nothing>(slot) != nullptr; }

  bool lists_exactly(int32_t slot, const Slots& items) const {
    const auto* tensors = content<pte::Tensors>(slot);
    if (tensors == nullptr) return false;
    const auto& indices = or_empty(tensors->indices());
    return std::ranges::equal(SlotSpan(indices.data(), indices.size()), items);
  }

  PteFile& file_;
  const pte::Method& method_;
  Graph graph_;
  TensorTracker tensors_;
  std::map<int32_t, std::shared_ptr<const Delegate>> delegates_;
};

}  // namespace

Result<Graph> read_method(PteFile& file, const pte::Method& method, const GraphLimits& limits) {
  return MethodReader(file, method).run(limits);
}

}  // namespace neutrond
