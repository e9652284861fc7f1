#include "server/cache/redis/layout.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

namespace neutrond::cache {
namespace {

/// Of the contents' digest, so that trying several keys takes one pass over them.
Digest signature_of(std::string_view key, std::string_view name, const Digest& contents) {
  const std::string message = std::string(name).append(contents.raw());
  Digest signature;
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
           reinterpret_cast<const uint8_t*>(message.data()), message.size(), signature.bytes.data(),
           nullptr) == nullptr) {
    throw std::bad_alloc();
  }
  return signature;
}

}  // namespace

std::string RedisLayout::name_of(std::string_view rest) const {
  return fmt::format("neutrond:{}:{}", is_signed() ? 2 : 1, rest);
}

std::vector<Bytes> RedisLayout::seal(std::string_view name, std::vector<Bytes> pieces) const {
  if (!is_signed()) return pieces;
  Sha256 hash;
  for (const Bytes& piece : pieces) hash.update(piece.view());
  pieces.emplace_back(std::string(signature_of(keys_->get()->front(), name, hash.digest()).raw()));
  return pieces;
}

std::optional<Bytes> RedisLayout::unseal(std::string_view name, const Bytes& value) const {
  if (!is_signed()) return value;
  if (value.size() < Digest::kSize) return std::nullopt;
  Bytes contents = value.slice(0, value.size() - Digest::kSize);
  const Digest digest = sha256(contents.view());
  const auto keys = keys_->get();
  for (const std::string& key : *keys) {
    const Digest expected = signature_of(key, name, digest);
    if (CRYPTO_memcmp(expected.bytes.data(), value.data() + contents.size(), Digest::kSize) == 0)
      return contents;
  }
  return std::nullopt;
}

}  // namespace neutrond::cache
