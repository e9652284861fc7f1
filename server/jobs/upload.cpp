#include "server/jobs/upload.h"

#include "common/host/input_proof.h"

namespace neutrond::jobs {

Upload::Upload(size_t size) : buffer_(std::make_shared_for_overwrite<uint8_t[]>(size)), size_(size) {}

Result<> Upload::append(std::string_view chunk) {
  if (chunk.size() > size_ - received_) {
    return fail(ErrorCode::invalid_option, "the upload is longer than the {} bytes that the job announced",
                size_);
  }
  received_ += chunk.copy(reinterpret_cast<char*>(buffer_.get() + received_), chunk.size());
  return {};
}

InputDigests InputDigests::of(std::string_view input) {
  cache::Sha256 hash;
  hash.update(input);
  return finish(std::move(hash));
}

InputDigests InputDigests::finish(cache::Sha256 hash) {
  return {.sha256 = hash.digest(), .proof = hash.update(kInputProofSuffix).digest()};
}

Result<> check_digests(const InputDigests& actual, const InputDigests& announced) {
  if (actual.sha256 != announced.sha256) {
    return fail(ErrorCode::invalid_option, "the upload's SHA-256 is {}, but the job announced {}",
                actual.sha256.hex(), announced.sha256.hex());
  }
  // This message goes to the log, where no proof belongs.
  if (actual.proof != announced.proof) {
    return fail(ErrorCode::invalid_option, "input_proof is not the SHA-256 of the upload followed by \"{}\"",
                kInputProofSuffix);
  }
  return {};
}

DigestCheck::DigestCheck(Bytes input, const InputDigests& announced, const std::stop_token& stop)
    : on_stop_(stop, [this] { stop_.request_stop(); }),
      verdict_(std::async([this, input = std::move(input), announced] {
        Result<> verdict = check_digests(InputDigests::of(input.view()), announced);
        if (!verdict) stop_.request_stop();
        return verdict;
      })) {}

}  // namespace neutrond::jobs
