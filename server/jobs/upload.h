#pragma once

#include <functional>
#include <future>
#include <memory>
#include <stop_token>
#include <string_view>

#include "common/base/bytes.h"
#include "common/base/error.h"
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

/// What names an input. Reports publish `sha256`; only whoever has the input knows `proof`.
struct InputDigests {
  cache::Digest sha256;
  cache::Digest proof;

  static InputDigests of(std::string_view input);
  /// From a hash that has seen the whole input.
  static InputDigests finish(cache::Sha256 hash);
};

Result<> check_digests(const InputDigests& actual, const InputDigests& announced);

/// Checks an input on another thread. Hashing a model takes a third as long as compiling it does.
class DigestCheck {
 public:
  DigestCheck(Bytes input, const InputDigests& announced, const std::stop_token& stop);

  /// Fires with `stop`, and as soon as a digest turns out to be wrong.
  std::stop_token stop() const { return stop_.get_token(); }
  /// Waits. Call it once.
  Result<> verdict() { return verdict_.get(); }

 private:
  std::stop_source stop_;
  std::stop_callback<std::function<void()>> on_stop_;
  std::future<Result<>> verdict_;
};

}  // namespace neutrond::jobs
