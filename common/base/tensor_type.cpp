#include "common/base/tensor_type.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace neutrond {
namespace {

struct DTypeFacts {
  DType dtype;
  std::string_view name;
  int64_t size;
};

constexpr auto kDTypes = std::to_array<DTypeFacts>({
    {DType::f32, "f32", 4},
    {DType::i8, "i8", 1},
    {DType::i32, "i32", 4},
    {DType::i64, "i64", 8},
    {DType::u8, "u8", 1},
    {DType::i16, "i16", 2},
    {DType::f16, "f16", 2},
    {DType::f64, "f64", 8},
    {DType::boolean, "bool", 1},
    {DType::qint8, "qint8", 1},
    {DType::quint8, "quint8", 1},
    {DType::qint32, "qint32", 4},
    {DType::bf16, "bf16", 2},
    {DType::bits16, "bits16", 2},
    {DType::u16, "u16", 2},
    {DType::u32, "u32", 4},
    {DType::u64, "u64", 8},
});

const DTypeFacts& facts_of(DType dtype) { return *std::ranges::find(kDTypes, dtype, &DTypeFacts::dtype); }

}  // namespace

std::optional<DType> dtype_from_code(int64_t code) {
  for (const DTypeFacts& facts : kDTypes) {
    if (static_cast<int64_t>(facts.dtype) == code) return facts.dtype;
  }
  return std::nullopt;
}

std::optional<DType> dtype_from_name(std::string_view name) {
  for (const DTypeFacts& facts : kDTypes) {
    if (facts.name == name) return facts.dtype;
  }
  return std::nullopt;
}

std::string_view name_of(DType dtype) { return facts_of(dtype).name; }
int64_t size_of(DType dtype) { return facts_of(dtype).size; }

int64_t element_count(std::span<const int64_t> shape) {
  // Unsigned, because the sizes before a 0 may overflow although the product is 0.
  uint64_t count = 1;
  for (const int64_t size : shape) count *= static_cast<uint64_t>(size);
  return static_cast<int64_t>(count);
}

Axes identity_order(size_t rank) {
  Axes order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Axes channels_last_order(size_t rank) {
  Axes order = identity_order(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Axes inverse(const Axes& permutation) {
  Axes result(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) result[permutation[i]] = static_cast<int>(i);
  return result;
}

bool is_permutation_of_rank(const Axes& axes, size_t rank) {
  Axes sorted = axes;
  std::ranges::sort(sorted);
  return sorted == identity_order(rank);
}

Axes without_unit_axes(const Shape& shape, const Axes& order) {
  Axes sized;
  std::ranges::copy_if(order, std::back_inserter(sized), [&](int axis) { return shape[axis] != 1; });
  return sized;
}

bool same_bytes(const Shape& shape, const Axes& a, const Axes& b) {
  return a == b || without_unit_axes(shape, a) == without_unit_axes(shape, b);
}

std::optional<Axes> order_after_reshape(const Shape& from, const Axes& order, const Shape& to) {
  const Axes stored = without_unit_axes(from, order);
  if (std::ranges::is_sorted(stored) || element_count(from) == 0) return identity_order(to.size());

  // A reshape maps runs of axes to runs of axes. Each run must lie in memory whole and in order.
  const Axes sources = without_unit_axes(from, identity_order(from.size()));
  const Axes targets = without_unit_axes(to, identity_order(to.size()));
  std::vector<Axes> targets_of_run(from.size());
  for (size_t s = 0, t = 0; s < sources.size();) {
    auto position = std::ranges::find(stored, sources[s]);
    Axes& run = targets_of_run[sources[s]];
    int64_t taken = from[sources[s++]];
    for (int64_t given = 1; given != taken;) {
      if (given < taken) {
        if (t == targets.size()) return std::nullopt;
        run.push_back(targets[t]);
        given *= to[targets[t++]];
      } else {
        ++position;
        if (s == sources.size() || position == stored.end() || *position != sources[s]) return std::nullopt;
        taken *= from[sources[s++]];
      }
    }
  }

  // Axes of size 1 may go anywhere. Each follows its logical neighbour, and axis 1 counts as the
  // channels, so that channels-last stays channels-last.
  Axes result;
  for (const int axis : stored)
    result.insert(result.end(), targets_of_run[axis].begin(), targets_of_run[axis].end());
  if (result.size() != targets.size()) return std::nullopt;
  if (Axes channels_last = channels_last_order(to.size()); without_unit_axes(to, channels_last) == result) {
    return channels_last;
  }
  for (int axis = 0; axis < std::ssize(to); ++axis) {
    if (to[axis] == 1)
      result.insert(axis == 0 ? result.begin() : std::ranges::find(result, axis - 1) + 1, axis);
  }
  return result;
}

std::string to_text(std::span<const int64_t> numbers) {
  std::string text = "[";
  for (const int64_t number : numbers) {
    if (text.size() > 1) text += ',';
    text += std::to_string(number);
  }
  return text + ']';
}

TensorType TensorType::contiguous(DType dtype, Shape shape) {
  Axes order = identity_order(shape.size());
  return {dtype, std::move(shape), std::move(order)};
}

int8_t Quantization::quantize(double value) const {
  // In float and by the reciprocal, because ties must fall as they do in PyTorch.
  const auto bounded = static_cast<float>(std::clamp(value, -3e38, 3e38));
  const float steps = std::nearbyint(bounded * static_cast<float>(1.0 / scale));
  return static_cast<int8_t>(std::clamp(steps + static_cast<float>(zero_point), -128.0F, 127.0F));
}

}  // namespace neutrond
