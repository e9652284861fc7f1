#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace neutrond {

/// Element types, numbered as PyTorch and the .pte format number them.
enum class DType : int8_t {
  u8 = 0,
  i8 = 1,
  i16 = 2,
  i32 = 3,
  i64 = 4,
  f16 = 5,
  f32 = 6,
  f64 = 7,
  boolean = 11,
  qint8 = 12,
  quint8 = 13,
  qint32 = 14,
  bf16 = 15,
  bits16 = 22,
  u16 = 27,
  u32 = 28,
  u64 = 29,
};

std::optional<DType> dtype_from_code(int64_t code);
std::optional<DType> dtype_from_name(std::string_view name);
std::string_view name_of(DType dtype);
int64_t size_of(DType dtype);

/// An item for each axis of a tensor. Passes copy these all the time, so the usual ranks stay off the heap.
template <typename T>
using PerAxis = absl::InlinedVector<T, 4>;

using Shape = PerAxis<int64_t>;

/// A list of axes. As a dim order or a layout, it names the axes from the outermost in memory inwards.
using Axes = PerAxis<int>;

/// The verifier bounds every tensor's size, so this cannot overflow on a verified graph.
int64_t element_count(std::span<const int64_t> shape);

Axes identity_order(size_t rank);
/// (0, 2, ..., rank - 1, 1)
Axes channels_last_order(size_t rank);
Axes inverse(const Axes& permutation);
bool is_permutation_of_rank(const Axes& axes, size_t rank);

/// result[i] = items[order[i]]
template <typename Items>
Items permuted(const Items& items, const Axes& order) {
  Items result;
  result.reserve(order.size());
  for (const int axis : order) result.push_back(items[axis]);
  return result;
}

/// Axes of size 1 do not affect where the bytes lie.
Axes without_unit_axes(const Shape& shape, const Axes& order);

/// Whether two orders store a tensor as the same bytes: they may differ in axes of size 1 only.
bool same_bytes(const Shape& shape, const Axes& a, const Axes& b);

/// The order in which `to` must be stored for a reshape from `from`, stored in `order`, to move no
/// bytes. There is none if the reshape merges axes that `order` keeps apart.
std::optional<Axes> order_after_reshape(const Shape& from, const Axes& order, const Shape& to);

/// "[1,3,224,224]"
std::string to_text(std::span<const int64_t> numbers);

struct TensorType {
  DType dtype = DType::f32;
  Shape shape;     // Logical sizes.
  Axes dim_order;  // How the bytes lie.

  static TensorType contiguous(DType dtype, Shape shape);

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t elements() const { return element_count(shape); }
  int64_t bytes() const { return elements() * size_of(dtype); }
  bool is_contiguous() const { return dim_order == identity_order(shape.size()); }
  TensorType with(DType other) const { return {other, shape, dim_order}; }

  friend bool operator==(const TensorType&, const TensorType&) = default;
};

/// Per-tensor int8 parameters: real = scale * (stored - zero_point).
struct Quantization {
  float scale = 1;
  int32_t zero_point = 0;

  double real(int stored) const { return static_cast<double>(scale) * (stored - zero_point); }
  /// Rounds ties to even and saturates, as PyTorch's quantize does. `value` must not be NaN.
  int8_t quantize(double value) const;
  double lowest() const { return real(-128); }
  double highest() const { return real(127); }

  friend bool operator==(const Quantization&, const Quantization&) = default;
};

}  // namespace neutrond
