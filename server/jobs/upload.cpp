#include "server/jobs/upload.h"

#include "compiler/support/memory.h"

namespace neutrond::jobs {

Upload::Upload(size_t size) : buffer_(allocate_bytes(size)), size_(size) {}

Result<> Upload::append(std::string_view chunk) {
  if (chunk.size() > size_ - received_) {
    return fail(ErrorCode::invalid_option, "the upload is longer than the {} bytes that the job announced",
                size_);
  }
  received_ += chunk.copy(reinterpret_cast<char*>(buffer_.get() + received_), chunk.size());
  return {};
}

Result<> check_digest(const Bytes& input, const cache::Digest& announced) {
  const cache::Digest digest = cache::sha256(input.span());
  if (digest == announced) return {};
  return fail(ErrorCode::invalid_option, "the upload's SHA-256 is {}, but the job announced {}", digest.hex(),
              announced.hex());
}

DigestCheck::DigestCheck(Bytes input, const cache::Digest& announced, const std::stop_token& stop)
    : on_stop_(stop, [this] { stop_.request_stop(); }),
      verdict_(std::async([this, input = std::move(input), announced] {
        Result<> verdict = check_digest(input, announced);
        if (!verdict) stop_.request_stop();
        return verdict;
      })) {}

}  // namespace neutrond::jobs
