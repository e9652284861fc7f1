// ExecuTorch's backend for NeutronReferenceBackend. It reads the payload's header as NXP's runtime does, so a
// program that works here has the right maps and flags for a board. The NPU's place is taken by a host,
// which runs the payload's LiteRT model. delegate.py is that host, and builds this file.

#include <executorch/runtime/backend/interface.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace neutrond {

struct Buffer {
  void* data;
  size_t size;
};

/// Functions that fail return 0 or false.
struct Host {
  int64_t (*open)(const uint8_t* model, size_t size);
  /// `operands` are the model's inputs, then its outputs.
  bool (*invoke)(int64_t model, const Buffer* operands, size_t count);
  /// Sees the call's arguments once it is done.
  void (*observe)(const Buffer* arguments, size_t count);
  void (*close)(int64_t model);
  void (*complain)(const char* message);
};

namespace {

namespace runtime = executorch::runtime;
using executorch::aten::Tensor;

constexpr size_t kAlignment = 16;

struct Operand {
  size_t argument = 0;
  bool channels_last = false;
  bool is_input = false;
};

struct Partition {
  std::vector<Operand> operands;
  int64_t model = 0;
};

/// Returns the header's padded size, or 0 if the payload is too short for it.
size_t read_header(std::span<const uint8_t> payload, std::vector<Operand>& operands) {
  if (payload.size() < kAlignment) return 0;
  const size_t inputs = payload[0];
  const size_t count = inputs + payload[1];
  const size_t input_arguments = payload[2];
  const size_t padded = (4 + 2 * count + kAlignment - 1) / kAlignment * kAlignment;
  if (payload.size() <= padded) return 0;
  for (size_t i = 0; i < count; ++i) {
    operands.push_back({.argument = payload[3 + count + i] + (i < inputs ? 0 : input_arguments),
                        .channels_last = payload[3 + i] != 0,
                        .is_input = i < inputs});
  }
  return padded;
}

enum class Passing : uint8_t { pointer, transposed, refused };

/// NXP's runtime takes the last three dimensions for channels, height and width.
Passing passing_of(const Tensor& tensor, bool channels_last) {
  const auto order = tensor.dim_order();
  const bool contiguous = std::ranges::is_sorted(order);
  if (channels_last && tensor.dim() < 3) return Passing::refused;
  if (!channels_last || tensor.size(tensor.dim() - 3) == 1)
    return contiguous ? Passing::pointer : Passing::refused;
  if (contiguous) return Passing::transposed;
  const bool stored_channels_last =
      order.front() == 0 && order.back() == 1 && std::is_sorted(order.begin(), order.end() - 1);
  return stored_channels_last ? Passing::pointer : Passing::refused;
}

/// Moves each element of `tensor` to or from its place in the channels-last copy.
void exchange(const Tensor& tensor, std::vector<int8_t>& copy, bool to_copy) {
  const size_t channels = tensor.size(tensor.dim() - 3);
  const size_t pixels = tensor.size(tensor.dim() - 2) * tensor.size(tensor.dim() - 1);
  auto* element = tensor.mutable_data_ptr<int8_t>();
  for (size_t image = 0; image < copy.size(); image += channels * pixels) {
    for (size_t channel = 0; channel < channels; ++channel) {
      for (size_t pixel = 0; pixel < pixels; ++pixel, ++element) {
        int8_t& other = copy[image + pixel * channels + channel];
        (to_copy ? other : *element) = to_copy ? *element : other;
      }
    }
  }
}

class ReferenceBackend final : public runtime::BackendInterface {
 public:
  explicit ReferenceBackend(const Host& host) : host_(host) {}

  bool is_available() const override { return true; }

  runtime::Result<runtime::DelegateHandle*> init(
      runtime::BackendInitContext& /*context*/, runtime::FreeableBuffer* processed,
      runtime::ArrayRef<runtime::CompileSpec> /*specs*/) const override {
    const std::span payload(static_cast<const uint8_t*>(processed->data()), processed->size());
    auto partition = std::make_unique<Partition>();
    const size_t header_size = read_header(payload, partition->operands);
    if (header_size == 0) return refuse("A payload is shorter than its header.");
    partition->model = host_.open(payload.data() + header_size, payload.size() - header_size);
    if (partition->model == 0) return runtime::Error::InvalidProgram;
    return partition.release();
  }

  runtime::Error execute(runtime::BackendExecutionContext& /*context*/, runtime::DelegateHandle* handle,
                         runtime::Span<runtime::EValue*> arguments) const override {
    const auto& [operands, model] = *static_cast<const Partition*>(handle);
    std::vector<Buffer> whole;
    for (const runtime::EValue* argument : arguments) {
      if (!argument->isTensor() || argument->toTensor().scalar_type() != executorch::aten::ScalarType::Char) {
        return refuse("An argument of a delegate call is not an int8 tensor.");
      }
      whole.push_back({argument->toTensor().mutable_data_ptr(), argument->toTensor().nbytes()});
    }

    std::vector<Buffer> buffers;
    std::vector<std::vector<int8_t>> copies(operands.size());
    for (size_t i = 0; i < operands.size(); ++i) {
      if (operands[i].argument >= arguments.size())
        return refuse("A payload's header names a missing argument.");
      const Tensor& tensor = arguments[operands[i].argument]->toTensor();
      const Passing passing = passing_of(tensor, operands[i].channels_last);
      if (passing == Passing::refused)
        return refuse("A tensor's dim order does not fit the payload's header.");
      buffers.push_back(whole[operands[i].argument]);
      if (passing == Passing::pointer) continue;
      copies[i].resize(tensor.nbytes());
      buffers.back().data = copies[i].data();
      if (operands[i].is_input) exchange(tensor, copies[i], /*to_copy=*/true);
    }

    if (!host_.invoke(model, buffers.data(), buffers.size())) return runtime::Error::Internal;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (operands[i].is_input || copies[i].empty()) continue;
      exchange(arguments[operands[i].argument]->toTensor(), copies[i], /*to_copy=*/false);
    }
    host_.observe(whole.data(), whole.size());
    return runtime::Error::Ok;
  }

  void destroy(runtime::DelegateHandle* handle) const override {
    const std::unique_ptr<Partition> partition(static_cast<Partition*>(handle));
    if (partition) host_.close(partition->model);
  }

 private:
  runtime::Error refuse(const char* message) const {
    host_.complain(message);
    return runtime::Error::InvalidProgram;
  }

  Host host_;
};

}  // namespace
}  // namespace neutrond

/// Call it once. Returns false if the runtime refuses the backend.
extern "C" bool neutrond_register_reference_backend(const neutrond::Host* host) {
  static neutrond::ReferenceBackend backend(*host);
  return executorch::runtime::register_backend({"NeutronReferenceBackend", &backend}) ==
         executorch::runtime::Error::Ok;
}
