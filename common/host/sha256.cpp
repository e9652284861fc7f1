#include "common/host/sha256.h"

#include <openssl/evp.h>

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <stdexcept>

#include "common/base/text.h"

namespace neutrond {
namespace {

/// Going on after a failure would give unequal inputs equal keys.
void require_openssl(bool succeeded) {
  if (!succeeded) throw std::runtime_error("OpenSSL could not compute a SHA-256 digest");
}

}  // namespace

std::optional<Digest> Digest::from_hex(std::string_view text) try {
  return from_raw(boost::algorithm::unhex(std::string(text)));
} catch (const boost::algorithm::hex_decode_error&) {
  return std::nullopt;
}

std::optional<Digest> Digest::from_raw(std::string_view raw) {
  if (raw.size() != kSize) return std::nullopt;
  Digest digest;
  std::ranges::copy(raw, digest.bytes.begin());
  return digest;
}

std::string Digest::hex() const { return hexadecimal(raw()); }

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  require_openssl(context_ && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1);
}

Sha256& Sha256::update(std::span<const uint8_t> bytes) {
  require_openssl(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
  return *this;
}

Sha256& Sha256::update(std::string_view bytes) {
  return update(std::span(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()));
}

Digest Sha256::digest() const {
  const Context copy(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  Digest digest;
  require_openssl(copy && EVP_MD_CTX_copy_ex(copy.get(), context_.get()) == 1 &&
                  EVP_DigestFinal_ex(copy.get(), digest.bytes.data(), nullptr) == 1);
  return digest;
}

Digest sha256(std::span<const uint8_t> bytes) { return Sha256().update(bytes).digest(); }
Digest sha256(std::string_view bytes) { return Sha256().update(bytes).digest(); }

}  // namespace neutrond
