#include "compiler/graph/array.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

namespace neutrond {
namespace {

struct Loop {
  int64_t count;
  int64_t stride;
};

/// The loops that walk an array in row-major order, with neighbours merged where they can be.
PerAxis<Loop> loops_over(const Shape& shape, const PerAxis<int64_t>& strides) {
  PerAxis<Loop> loops;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (!loops.empty() && loops.back().stride == strides[axis] * shape[axis]) {
      loops.back() = {loops.back().count * shape[axis], strides[axis]};
    } else {
      loops.push_back({shape[axis], strides[axis]});
    }
  }
  return loops;
}

/// Copies the two innermost loops in tiles, so that a transpose stays within the cache.
template <int64_t kSize>
void copy_plane(const uint8_t* source, Loop rows, Loop columns, uint8_t* target) {
  if (columns.stride == 1) {
    for (int64_t row = 0; row < rows.count; ++row) {
      std::memcpy(target + row * columns.count * kSize, source + row * rows.stride * kSize,
                  columns.count * kSize);
    }
    return;
  }
  constexpr int64_t kTile = 64;
  for (int64_t first = 0; first < columns.count; first += kTile) {
    const int64_t last = std::min(first + kTile, columns.count);
    for (int64_t row = 0; row < rows.count; ++row) {
      const uint8_t* from = source + row * rows.stride * kSize;
      uint8_t* to = target + row * columns.count * kSize;
      for (int64_t column = first; column < last; ++column) {
        std::memcpy(to + column * kSize, from + column * columns.stride * kSize, kSize);
      }
    }
  }
}

template <int64_t kSize>
uint8_t* copy_loops(const uint8_t* source, std::span<const Loop> loops, uint8_t* target) {
  if (loops.size() == 2) {
    copy_plane<kSize>(source, loops[0], loops[1], target);
    return target + loops[0].count * loops[1].count * kSize;
  }
  for (int64_t i = 0; i < loops[0].count; ++i) {
    target = copy_loops<kSize>(source + i * loops[0].stride * kSize, loops.subspan(1), target);
  }
  return target;
}

/// Calls `visit` with a value of the C++ type that holds `dtype`. Returns false if there is none.
template <typename Visit>
bool with_element_type(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::boolean:
    case DType::u8: visit(uint8_t{}); return true;
    case DType::i8: visit(int8_t{}); return true;
    case DType::i16: visit(int16_t{}); return true;
    case DType::i32: visit(int32_t{}); return true;
    case DType::i64: visit(int64_t{}); return true;
    case DType::f32: visit(float{}); return true;
    case DType::f64: visit(double{}); return true;
    default: return false;
  }
}

template <typename T>
T saturating_cast(double number) {
  if constexpr (std::is_integral_v<T>) {
    if (std::isnan(number)) return 0;
    if (number >= static_cast<double>(std::numeric_limits<T>::max())) return std::numeric_limits<T>::max();
    if (number <= static_cast<double>(std::numeric_limits<T>::min())) return std::numeric_limits<T>::min();
  }
  return static_cast<T>(number);
}

}  // namespace

Array::Array(const TensorType& type, Bytes data)
    : dtype_(type.dtype), shape_(type.shape), strides_(type.shape.size()), data_(std::move(data)) {
  int64_t stride = type.elements() == 0 ? 0 : 1;
  for (int i = type.rank() - 1; i >= 0; --i) {
    strides_[type.dim_order[i]] = stride;
    stride *= shape_[type.dim_order[i]];
  }
}

bool Array::is_numeric(DType dtype) {
  return with_element_type(dtype, [](auto) {});
}

Array Array::from_numbers(DType dtype, Shape shape, std::span<const double> numbers) {
  std::vector<uint8_t> data(numbers.size() * size_of(dtype));
  with_element_type(dtype, [&]<typename T>(T) {
    for (size_t i = 0; i < numbers.size(); ++i) {
      const T element = dtype == DType::boolean ? T(numbers[i] != 0) : saturating_cast<T>(numbers[i]);
      std::memcpy(&data[i * sizeof(T)], &element, sizeof(T));
    }
  });
  return {TensorType::contiguous(dtype, std::move(shape)), Bytes(std::move(data))};
}

Array Array::permute(const Axes& permutation) const {
  Array result = *this;
  result.shape_ = permuted(shape_, permutation);
  result.strides_ = permuted(strides_, permutation);
  return result;
}

Array Array::slice(int axis, int64_t start, int64_t count, int64_t step) const {
  Array result = *this;
  if (count > 0) result.offset_ += start * strides_[axis];
  if (count > 1) result.strides_[axis] *= step;
  result.shape_[axis] = count;
  return result;
}

Array Array::reverse(int axis) const { return slice(axis, shape_[axis] - 1, shape_[axis], -1); }

Array Array::broadcast(const Shape& shape) const {
  Array result = *this;
  result.shape_ = shape;
  result.strides_.assign(shape.size(), 0);
  const size_t added = shape.size() - shape_.size();
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    if (shape_[axis] != 1) result.strides_[added + axis] = strides_[axis];
  }
  return result;
}

Array Array::reshape(const Shape& shape) const {
  const auto is_sized = [](int64_t size) { return size != 1; };
  Array result = *this;
  result.shape_ = shape;
  result.strides_.assign(shape.size(), 0);
  auto source = shape_.begin();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    source = std::find_if(source, shape_.end(), is_sized);
    if (source == shape_.end() || *source != shape[axis])
      return {TensorType::contiguous(dtype_, shape), bytes()};
    result.strides_[axis] = strides_[source++ - shape_.begin()];
  }
  return result;
}

bool Array::is_row_major() const {
  const PerAxis<Loop> loops = loops_over(shape_, strides_);
  return loops.empty() || (loops.size() == 1 && loops[0].stride == 1);
}

void Array::copy_to(uint8_t* target) const {
  if (elements() == 0) return;
  PerAxis<Loop> loops = loops_over(shape_, strides_);
  while (loops.size() < 2) loops.insert(loops.begin(), {1, 1});
  const uint8_t* source = data_.data() + offset_ * size_of(dtype_);
  switch (size_of(dtype_)) {
    case 1: copy_loops<1>(source, loops, target); break;
    case 2: copy_loops<2>(source, loops, target); break;
    case 4: copy_loops<4>(source, loops, target); break;
    default: copy_loops<8>(source, loops, target); break;
  }
}

Bytes Array::bytes_in(const Axes& dim_order) const {
  if (elements() == 0) return {};
  const Array stored = permute(dim_order);
  if (stored.is_row_major()) return data_.slice(offset_ * size_of(dtype_), byte_size());
  std::vector<uint8_t> copy(byte_size());
  stored.copy_to(copy.data());
  return Bytes(std::move(copy));
}

std::vector<double> Array::numbers() const {
  const Bytes data = bytes();
  std::vector<double> result(elements());
  with_element_type(dtype_, [&]<typename T>(T element) {
    for (size_t i = 0; i < result.size(); ++i) {
      std::memcpy(&element, data.data() + i * sizeof(T), sizeof(T));
      result[i] = static_cast<double>(element);
    }
  });
  return result;
}

std::vector<int64_t> Array::identity() const {
  std::vector<int64_t> key = {
      static_cast<int64_t>(reinterpret_cast<intptr_t>(data_.data())) + offset_ * size_of(dtype_),
      static_cast<int64_t>(dtype_)};
  for (const Loop& loop : loops_over(shape_, strides_)) key.insert(key.end(), {loop.count, loop.stride});
  return key;
}

}  // namespace neutrond
