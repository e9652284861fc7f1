#include "compiler/executorch/delegate_ports.h"

#include "common/formats/pte/format.h"
#include "common/formats/pte/pte_file.h"

namespace neutrond {
namespace {

/// The header counts the NPU's inputs and outputs, then gives the position of the first output argument.
std::optional<size_t> neutron_output_count(const Bytes& payload, size_t arguments) {
  if (payload.size() < 3 || payload.data()[2] >= arguments) return std::nullopt;
  return arguments - payload.data()[2];
}

std::optional<size_t> xnnpack_output_count(const Bytes& payload, size_t arguments) {
  constexpr size_t kMagicOffset = 4;
  constexpr size_t kExtentOffset = 10;
  struct {
    uint32_t offset;
    uint32_t bytes;
  } extent;
  if (payload.size() < kExtentOffset + sizeof(extent) || payload.view().substr(kMagicOffset, 4) != "XH00") {
    return std::nullopt;
  }
  std::memcpy(&extent, payload.data() + kExtentOffset, sizeof(extent));
  if (uint64_t{extent.offset} + extent.bytes > payload.size() ||
      extent.bytes >= FLATBUFFERS_MAX_BUFFER_SIZE) {
    return std::nullopt;
  }
  const uint8_t* graph = payload.data() + extent.offset;
  if (reinterpret_cast<uintptr_t>(graph) % alignof(uint32_t) != 0) return std::nullopt;
  flatbuffers::Verifier verifier(graph, extent.bytes);
  if (!verifier.VerifyBuffer<pte::XnnpackGraph>(nullptr)) return std::nullopt;
  const size_t count = or_empty(flatbuffers::GetRoot<pte::XnnpackGraph>(graph)->outputs()).size();
  return count > 0 && count <= arguments ? std::optional(count) : std::nullopt;
}

}  // namespace

std::optional<size_t> output_count_in_payload(const Delegate& delegate, size_t arguments) {
  if (delegate.backend == "NeutronBackend" || delegate.backend == "NeutronReferenceBackend") {
    return neutron_output_count(delegate.payload, arguments);
  }
  if (delegate.backend == pte::kXnnpackBackend) return xnnpack_output_count(delegate.payload, arguments);
  return std::nullopt;
}

}  // namespace neutrond
