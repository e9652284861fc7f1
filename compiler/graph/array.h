#pragma once

#include <cstring>
#include <span>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/tensor_type.h"

namespace neutrond {

/// A constant tensor: a strided view of shared bytes. Permuting and slicing copy nothing, so weights
/// are copied once, when they are written out in their final order.
class Array {
 public:
  /// `data` must hold exactly `type.bytes()` bytes, in `type.dim_order`. It need not be aligned.
  Array(const TensorType& type, Bytes data);

  /// From row-major elements, whose size must be that of `dtype`.
  template <typename T>
  static Array of(DType dtype, Shape shape, const std::vector<T>& elements) {
    std::vector<uint8_t> data(elements.size() * sizeof(T));
    if (!data.empty()) std::memcpy(data.data(), elements.data(), data.size());
    return {TensorType::contiguous(dtype, std::move(shape)), Bytes(std::move(data))};
  }
  /// From row-major numbers, converted as a C cast would, but saturating. `dtype` must be numeric.
  static Array from_numbers(DType dtype, Shape shape, std::span<const double> numbers);
  /// Whether numbers() and from_numbers() know this type.
  static bool is_numeric(DType dtype);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t elements() const { return element_count(shape_); }
  int64_t byte_size() const { return elements() * size_of(dtype_); }

  Array permute(const Axes& permutation) const;
  Array slice(int axis, int64_t start, int64_t count, int64_t step = 1) const;
  Array reverse(int axis) const;
  /// `shape` must be a broadcast of this array's.
  Array broadcast(const Shape& shape) const;
  /// Copies only if the strides cannot express the new shape.
  Array reshape(const Shape& shape) const;

  /// Writes the elements in row-major order to `byte_size()` bytes at `target`.
  void copy_to(uint8_t* target) const;
  /// The bytes in the given dim order; a copy only if they do not already lie so.
  Bytes bytes_in(const Axes& dim_order) const;
  Bytes bytes() const { return bytes_in(identity_order(shape_.size())); }
  /// The elements in row-major order. The type must be numeric.
  std::vector<double> numbers() const;

  /// Equal for two arrays that are the same view of the same memory. It reads no elements.
  std::vector<int64_t> identity() const;

 private:
  bool is_row_major() const;

  DType dtype_;
  Shape shape_;
  PerAxis<int64_t> strides_;  // In elements.
  int64_t offset_ = 0;        // In elements.
  Bytes data_;
};

}  // namespace neutrond
