#pragma once

#include <memory>
#include <string_view>

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/host/sha256.h"

namespace neutrond::jobs {

/// Collects a job's input, and hashes it as it comes.
class Upload {
 public:
  /// Throws std::bad_alloc.
  explicit Upload(size_t size) : buffer_(std::make_shared_for_overwrite<uint8_t[]>(size)), size_(size) {}

  Result<> append(std::string_view chunk) {
    if (chunk.size() > size_ - received_) {
      return fail(ErrorCode::invalid_option, "the upload is longer than the {} bytes that the job announced",
                  size_);
    }
    hash_.update(chunk);
    received_ += chunk.copy(reinterpret_cast<char*>(buffer_.get() + received_), chunk.size());
    return {};
  }

  bool is_complete() const { return received_ == size_; }
  Bytes bytes() const { return {buffer_, {buffer_.get(), received_}}; }
  /// Call it once.
  InputDigests finish() { return InputDigests::finish(hash_); }

 private:
  std::shared_ptr<uint8_t[]> buffer_;
  size_t size_;
  size_t received_ = 0;
  Sha256 hash_;
};

}  // namespace neutrond::jobs
