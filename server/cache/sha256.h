#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace neutrond::cache {

struct Digest {
  static constexpr size_t kSize = 32;
  std::array<uint8_t, kSize> bytes{};

  /// From 64 hexadecimal digits, in either case.
  static std::optional<Digest> from_hex(std::string_view text);
  /// From exactly 32 bytes.
  static std::optional<Digest> from_raw(std::string_view raw);

  std::string hex() const;
  std::string_view raw() const { return {reinterpret_cast<const char*>(bytes.data()), kSize}; }

  friend auto operator<=>(const Digest&, const Digest&) = default;
};

struct DigestHash {
  size_t operator()(const Digest& digest) const { return std::hash<std::string_view>{}(digest.raw()); }
};

/// SHA-256 of bytes that come in pieces.
class Sha256 {
 public:
  Sha256();

  Sha256& update(std::span<const uint8_t> bytes);
  Sha256& update(std::string_view bytes);
  /// The digest of everything so far. More may follow.
  Digest digest() const;

 private:
  using Context = std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)>;
  Context context_;
};

Digest sha256(std::span<const uint8_t> bytes);
Digest sha256(std::string_view bytes);

}  // namespace neutrond::cache
