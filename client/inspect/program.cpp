#include <algorithm>
#include <map>
#include <set>

#include "client/inspect/readers.h"
#include "common/formats/payload/temp_pool.h"
#include "common/formats/pte/pte_file.h"

namespace neutrond::inspect {
namespace {

constexpr int64_t kMaxDeclaredBytes = int64_t{1} << 40;

/// The names that PyTorch and LiteRT share.
std::string long_name_of(int8_t code) {
  const std::optional<DType> dtype = dtype_from_code(code);
  if (!dtype) return fmt::format("type {}", code);
  const std::string_view name = name_of(*dtype);
  for (const auto& [prefix, word] :
       {std::pair{"f", "float"}, {"bf", "bfloat"}, {"i", "int"}, {"u", "uint"}}) {
    if (name.starts_with(prefix)) return fmt::format("{}{}", word, name.substr(std::strlen(prefix)));
  }
  return std::string(name);
}

class MethodInspector {
 public:
  MethodInspector(PteFile& file, const pte::Method& method) : file_(file), method_(method) {}

  Result<> add_to(Inspection& result, std::set<std::string>& kernels) {
    RETURN_IF_ERROR(file_.spend(sizeof(Method)));
    Method& method = result.methods.emplace_back();
    ASSIGN_OR_RETURN(method.name, file_.text(method_.name()));
    ASSIGN_OR_RETURN(method.inputs, tensors_at(method_.inputs()));
    ASSIGN_OR_RETURN(method.outputs, tensors_at(method_.outputs()));
    ASSIGN_OR_RETURN(method.arena_bytes, arena_bytes());
    for (const pte::Kernel* kernel : or_empty(method_.kernels())) {
      ASSIGN_OR_RETURN(const std::string name, file_.text(kernel->name()));
      ASSIGN_OR_RETURN(const std::string overload, file_.text(kernel->overload()));
      kernels.insert(overload.empty() ? name : fmt::format("{}.{}", name, overload));
    }
    for (const pte::Chain* chain : or_empty(method_.chains())) {
      for (const pte::Instruction* instruction : or_empty(chain->instructions())) {
        if (const pte::DelegateCall* call = instruction->action_as_DelegateCall()) {
          ASSIGN_OR_RETURN(result.partitions.emplace_back(), partition_of(*call));
        } else if (const pte::KernelCall* kernel_call = instruction->action_as_KernelCall()) {
          method.kernel_temp_pool_bytes =
              std::max(method.kernel_temp_pool_bytes, temp_pool_bytes(*kernel_call));
        }
      }
    }
    return {};
  }

 private:
  Result<int64_t> arena_bytes() {
    RETURN_IF_ERROR(file_.spend(or_empty(method_.arena_sizes()).size()));
    const auto sizes = numbers_in<std::vector<int64_t>>(method_.arena_sizes());
    int64_t total = 0;
    for (size_t i = 1; i < sizes.size(); ++i) {
      if (sizes[i] < 0 || sizes[i] > kMaxDeclaredBytes - total)
        return damaged("an arena has {} bytes", sizes[i]);
      total += sizes[i];
    }
    return total;
  }

  /// 0 for a call that the runtime would refuse.
  int64_t temp_pool_bytes(const pte::KernelCall& call) const {
    const pte::Kernel* kernel = table_at(method_.kernels(), call.kernel());
    if (kernel == nullptr) return 0;
    const auto position = temp_pool::sorted_axis_argument(flatbuffers::GetStringView(kernel->name()),
                                                          flatbuffers::GetStringView(kernel->overload()));
    const auto& arguments = or_empty(call.arguments());
    if (!position || *position >= arguments.size()) return 0;
    const pte::Slot* first = table_at(method_.slots(), arguments[0]);
    const pte::Slot* second = table_at(method_.slots(), arguments[*position]);
    const pte::Tensor* operand = first != nullptr ? first->content_as_Tensor() : nullptr;
    const pte::Integer* axis = second != nullptr ? second->content_as_Integer() : nullptr;
    if (operand == nullptr || axis == nullptr || or_empty(operand->sizes()).size() > GraphLimits().max_rank)
      return 0;
    return temp_pool::sorting_bytes(numbers_in<Shape>(operand->sizes()), axis->value());
  }

  /// Values that are not tensors come back without a type.
  Result<std::vector<Tensor>> tensors_at(const flatbuffers::Vector<int32_t>* indices) {
    std::vector<Tensor> tensors;
    for (const int32_t index : or_empty(indices)) {
      const pte::Slot* slot = table_at(method_.slots(), index);
      if (slot == nullptr) return damaged("value {} does not exist", index);
      RETURN_IF_ERROR(file_.spend(sizeof(Tensor)));
      Tensor& tensor = tensors.emplace_back();
      const pte::Tensor* stored = slot->content_as_Tensor();
      if (stored == nullptr) continue;
      const size_t rank = or_empty(stored->sizes()).size();
      if (rank > GraphLimits().max_rank || or_empty(stored->dim_order()).size() != rank) {
        return damaged("value {} has an impossible rank", index);
      }
      tensor.type = long_name_of(stored->dtype());
      if (const auto dtype = dtype_from_code(stored->dtype())) tensor.element_bytes = size_of(*dtype);
      tensor.shape = numbers_in<Shape>(stored->sizes());
      tensor.dim_order = numbers_in<Axes>(stored->dim_order());
    }
    return tensors;
  }

  Result<Partition> partition_of(const pte::DelegateCall& call) {
    const pte::Backend* backend = table_at(method_.delegates(), call.delegate());
    if (backend == nullptr) return damaged("delegate {} does not exist", call.delegate());
    ASSIGN_OR_RETURN(const std::string id, file_.text(backend->id()));
    ASSIGN_OR_RETURN(const Bytes payload, file_.payload(backend->payload()));
    RETURN_IF_ERROR(file_.spend(sizeof(Partition)));
    Partition partition{.backend = id, .payload_bytes = std::ssize(payload)};
    if (id == kNeutronBackend || id == kReferenceBackend) {
      ASSIGN_OR_RETURN(partition, explain_payload(payload));
      if (partition.backend != id)
        return damaged("a delegate of {} holds a payload of {}", id, partition.backend);
      RETURN_IF_ERROR(bind_arguments(call, /*input_arguments=*/payload.data()[2], partition));
    }
    ASSIGN_OR_RETURN(partition.method, file_.text(method_.name()));
    for (const pte::Setting* setting : or_empty(backend->settings())) {
      const auto& value = or_empty(setting->value());
      RETURN_IF_ERROR(file_.spend(value.size() + 2 * sizeof(std::string)));
      ASSIGN_OR_RETURN(std::string key, file_.text(setting->key()));
      partition.compile_specs.emplace_back(std::move(key), std::string(value.begin(), value.end()));
    }
    return partition;
  }

  /// Any number of calls can share a payload, which is then read once.
  Result<Partition> explain_payload(const Bytes& payload) {
    const std::pair place{payload.data(), payload.size()};
    if (!explained_.contains(place)) {
      ASSIGN_OR_RETURN(explained_[place], inspect_payload(payload));
    }
    const Partition& partition = explained_.at(place);
    size_t size = (partition.inputs.size() + partition.outputs.size()) * sizeof(Operand);
    for (const std::string& name : partition.litert_operators) size += sizeof(std::string) + name.size();
    RETURN_IF_ERROR(file_.spend(size));
    return partition;
  }

  Result<> bind_arguments(const pte::DelegateCall& call, size_t input_arguments, Partition& partition) {
    ASSIGN_OR_RETURN(const std::vector<Tensor> arguments, tensors_at(call.arguments()));
    for (const auto& [operands, first] :
         {std::pair{&partition.inputs, size_t{0}}, {&partition.outputs, input_arguments}}) {
      for (Operand& operand : *operands) {
        const size_t index = first + *operand.position;
        if (index >= arguments.size() || arguments[index].type.empty()) {
          return damaged("a payload refers to argument {} of its call, which is no tensor", index);
        }
        const std::optional<Quantization> quantization = operand.tensor.quantization;
        operand.tensor = arguments[index];
        operand.tensor.quantization = quantization;
        if (!temp_pool::is_transposed_on_cpu(operand.tensor.shape, operand.tensor.dim_order,
                                             operand.channels_last))
          continue;
        int64_t bytes = 1;  // The NPU's operands are int8.
        for (const int64_t size : operand.tensor.shape) {
          if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes) || bytes > kMaxDeclaredBytes) {
            return damaged("a delegate's argument has the shape {}", neutrond::to_text(operand.tensor.shape));
          }
        }
        partition.transposition_bytes += temp_pool::buffer_bytes(bytes);
      }
    }
    return {};
  }

  PteFile& file_;
  const pte::Method& method_;
  std::map<std::pair<const uint8_t*, size_t>, Partition> explained_;
};

}  // namespace

Result<Inspection> inspect_program(const Bytes& file) {
  ASSIGN_OR_RETURN(PteFile program, PteFile::open(file, {}));
  Inspection result{.kind = FileKind::program};
  std::set<std::string> kernels;
  for (const pte::Method* method : or_empty(program.root().methods())) {
    RETURN_IF_ERROR(MethodInspector(program, *method).add_to(result, kernels));
  }
  result.cpu_operators.assign(kernels.begin(), kernels.end());
  return result;
}

}  // namespace neutrond::inspect
