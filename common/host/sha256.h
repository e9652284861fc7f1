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

namespace neutrond {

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

/// CompileRequest.input_proof is the SHA-256 of the input followed by this, so one pass over the input gives
/// both digests. SHA-256's padding begins with 0x80 and this does not, so the published digest cannot be
/// extended into the proof.
inline constexpr std::string_view kInputProofSuffix = "neutrond input proof";

/// What names a job's input. Reports publish `sha256`; only whoever has the input knows `proof`.
struct InputDigests {
  Digest sha256;
  Digest proof;

  /// From a hash that has seen the whole input.
  static InputDigests finish(Sha256& hash) {
    return {hash.digest(), hash.update(kInputProofSuffix).digest()};
  }
  static InputDigests of(std::string_view input) { return finish(Sha256().update(input)); }
};

}  // namespace neutrond
