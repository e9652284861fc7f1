#pragma once

#include <algorithm>
#include <memory>
#include <new>
#include <string_view>

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/host/sha256.h"

namespace neutrond::jobs {

/// Collects a job's input, and hashes it as it comes. Its memory grows with what has come, and not with what
/// was announced.
class Upload {
 public:
  explicit Upload(size_t size) : size_(size) {}

  Result<> append(std::string_view chunk) {
    if (chunk.size() > size_ - received_) {
      return fail(ErrorCode::invalid_option, "the upload is longer than the {} bytes that the job announced",
                  size_);
    }
    if (received_ + chunk.size() > capacity_) RETURN_IF_ERROR(enlarge(received_ + chunk.size()));
    hash_.update(chunk);
    std::copy_n(chunk.data(), chunk.size(), reinterpret_cast<char*>(buffer_.get()) + received_);
    received_ += chunk.size();
    return {};
  }

  bool is_complete() const { return received_ == size_; }
  Bytes bytes() const { return {buffer_, {buffer_.get(), received_}}; }
  /// Call it once.
  InputDigests finish() { return InputDigests::finish(hash_); }

 private:
  /// Pages that are not written yet cost nothing, so the steps can be large, and little is copied.
  Result<> enlarge(size_t needed) {
    constexpr size_t kGrowth = 16;
    size_t capacity = size_;
    while (capacity / kGrowth >= needed) capacity /= kGrowth;
    std::shared_ptr<uint8_t[]> larger(new (std::nothrow) uint8_t[capacity]);
    if (!larger) return fail(ErrorCode::busy, "the daemon is busy: it has no memory for the upload");
    std::copy_n(buffer_.get(), received_, larger.get());
    buffer_ = std::move(larger);
    capacity_ = capacity;
    return {};
  }

  std::shared_ptr<uint8_t[]> buffer_;
  size_t size_;
  size_t capacity_ = 0;
  size_t received_ = 0;
  Sha256 hash_;
};

}  // namespace neutrond::jobs
