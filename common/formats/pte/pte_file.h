#pragma once

#include <pte_generated.h>

#include <cstring>
#include <set>
#include <utility>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/formats/pte/limits.h"

namespace neutrond {

/// A .pte file whose flatbuffer is verified. It hands out checked slices of the file's data, and bounds
/// what reading may cost: tables and data can refer to the same bytes any number of times.
class PteFile {
 public:
  static Result<PteFile> open(Bytes file, const GraphLimits& limits);

  const pte::File& root() const { return *pte::GetFile(file_.data()); }

  Result<Bytes> constant(uint32_t buffer, uint64_t bytes);
  Result<Bytes> initial_state(uint64_t table, uint32_t buffer, uint64_t bytes);
  Result<Bytes> payload(const pte::PayloadPlace* place);
  Result<Bytes> segment(uint32_t index);

  /// Accounts for memory that the reader is about to fill. Fails once that is out of proportion to the file.
  Result<> spend(size_t bytes);
  Result<std::string> text(const flatbuffers::String* string);

 private:
  PteFile() = default;

  Result<Bytes> find_segment(uint32_t index) const;
  Result<Bytes> find_buffer(const pte::BufferTable* table, uint32_t buffer, uint64_t bytes) const;
  Bytes find_blob(const pte::Blob& blob) const;
  Result<Bytes> counted(Result<Bytes> data);

  Bytes file_;
  Bytes segments_;
  uint64_t memory_limit_ = 0;
  uint64_t memory_spent_ = 0;
  uint64_t data_bytes_ = 0;
  std::set<std::pair<const uint8_t*, size_t>> data_seen_;
};

template <typename... Args>
[[nodiscard]] std::unexpected<Error> damaged(fmt::format_string<Args...> text, Args&&... args) {
  return fail(ErrorCode::invalid_model, "the program is damaged: {}. Export or copy it again.",
              fmt::format(text, std::forward<Args>(args)...));
}

/// A vector that the file leaves out is an empty one.
template <typename T>
const flatbuffers::Vector<T>& or_empty(const flatbuffers::Vector<T>* vector) {
  alignas(8) static constexpr uint32_t kNoItems[2] = {};
  return vector != nullptr ? *vector : *reinterpret_cast<const flatbuffers::Vector<T>*>(kNoItems);
}

/// Null if there is no such item.
template <typename T>
const T* table_at(const flatbuffers::Vector<flatbuffers::Offset<T>>* vector, uint64_t index) {
  return index < or_empty(vector).size() ? vector->Get(index) : nullptr;
}

/// The verifier does not check that the items of a vector are aligned to 8 bytes.
template <typename T>
T number_at(const flatbuffers::Vector<T>& vector, size_t index) {
  T number;
  std::memcpy(&number, vector.Data() + index * sizeof(T), sizeof(T));
  return number;
}

template <typename List, typename From>
List numbers_in(const flatbuffers::Vector<From>* vector) {
  List numbers(or_empty(vector).size());
  for (size_t i = 0; i < numbers.size(); ++i)
    numbers[i] = static_cast<typename List::value_type>(number_at(*vector, i));
  return numbers;
}

}  // namespace neutrond
