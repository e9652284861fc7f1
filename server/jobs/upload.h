#pragma once

#include <functional>
#include <future>
#include <memory>
#include <stop_token>
#include <string_view>

#include "compiler/support/bytes.h"
#include "compiler/support/error.h"
#include "server/cache/sha256.h"

namespace neutrond::jobs {

/// Collects a job's input.
class Upload {
 public:
  /// Throws std::bad_alloc.
  explicit Upload(size_t size);

  Result<> append(std::string_view chunk);
  bool is_complete() const { return received_ == size_; }
  Bytes bytes() const { return {buffer_, {buffer_.get(), received_}}; }

 private:
  std::shared_ptr<uint8_t[]> buffer_;
  size_t size_;
  size_t received_ = 0;
};

Result<> check_digest(const Bytes& input, const cache::Digest& announced);

/// Runs check_digest() on another thread. Hashing a model takes a third as long as compiling it does.
class DigestCheck {
 public:
  DigestCheck(Bytes input, const cache::Digest& announced, const std::stop_token& stop);

  /// Fires with `stop`, and as soon as the digest turns out to be wrong.
  std::stop_token stop() const { return stop_.get_token(); }
  /// Waits. Call it once.
  Result<> verdict() { return verdict_.get(); }

 private:
  std::stop_source stop_;
  std::stop_callback<std::function<void()>> on_stop_;
  std::future<Result<>> verdict_;
};

}  // namespace neutrond::jobs
