#include "common/formats/payload/temp_pool.h"

#include <algorithm>

#include "common/base/bytes.h"

namespace neutrond::temp_pool {
namespace {

constexpr int64_t kAlignment = 16;
constexpr int64_t kPointerBytes = 4;
constexpr int64_t kBufferOutputs = 3;  // Scratch, profile and debug follow the outputs in their table.

}  // namespace

bool is_transposed_on_cpu(const Shape& shape, const Axes& dim_order, bool channels_last) {
  return channels_last && shape.size() >= 3 && shape[shape.size() - 3] != 1 &&
         std::ranges::is_sorted(dim_order);
}

int64_t buffer_bytes(int64_t size) { return round_up(size, kAlignment); }

int64_t runtime_bytes(int64_t inputs, int64_t outputs, int64_t transposition_bytes) {
  return buffer_bytes(kPointerBytes * inputs) + buffer_bytes(kPointerBytes * (outputs + kBufferOutputs)) +
         transposition_bytes;
}

int64_t converter_bytes(const ConverterFacts& facts) {
  return buffer_bytes(facts.scratch_bytes) + buffer_bytes(facts.profile_bytes) +
         buffer_bytes(facts.debug_bytes) + buffer_bytes(facts.streaming_bytes);
}

int64_t unaligned_bytes(const ConverterFacts& facts) {
  return facts.scratch_bytes + facts.profile_bytes + facts.debug_bytes + facts.streaming_bytes;
}

std::optional<size_t> sorted_axis_argument(std::string_view op, std::string_view overload) {
  if (op == "aten::sort") return overload == "values_stable" ? 2 : 1;
  return op == "aten::topk" ? std::optional<size_t>(2) : std::nullopt;
}

int64_t sorting_bytes(const Shape& shape, int64_t axis) {
  constexpr int64_t kPairBytes = 16;  // An element and its int64 index.
  if (axis < 0) axis += std::ssize(shape);
  return kPairBytes * (axis >= 0 && axis < std::ssize(shape) ? shape[axis] : 1);
}

}  // namespace neutrond::temp_pool
