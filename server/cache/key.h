#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "common/host/sha256.h"

namespace neutrond::cache {

/// What an entry holds. The numbers are stored in entries.
enum class Level : uint8_t {
  request = 0,    // A finished compile.
  partition = 1,  // The converter's output for one LiteRT model.
};

std::string_view name_of(Level level);

struct Key {
  Level level = Level::request;
  /// Covers the level, the tenant, the SDK version and every field. Users see it in hexadecimal.
  Digest digest;
  /// What a purge by SDK version matches. Empty if no SDK had a hand in the entry.
  std::string sdk_version;
  /// Whose share of the cache the entry takes. It decides nothing about who can find the entry.
  std::string account;

  friend bool operator==(const Key& a, const Key& b) {
    return a.level == b.level && a.digest == b.digest && a.sdk_version == b.sdk_version;
  }
};

/// Digests named fields, in order. Each is framed with its tag, type and length, so two different lists
/// of fields never give the same bytes to the hash.
class KeyBuilder {
 public:
  KeyBuilder(Level level, std::string_view tenant);

  KeyBuilder& text(std::string_view tag, std::string_view value);
  KeyBuilder& bytes(std::string_view tag, std::span<const uint8_t> value);
  KeyBuilder& digest(std::string_view tag, const Digest& value);
  KeyBuilder& number(std::string_view tag, int64_t value);
  KeyBuilder& flag(std::string_view tag, bool value);
  /// A field like the others, which also lets a purge by SDK version find the entry.
  KeyBuilder& sdk_version(std::string_view version);
  /// No field. The default is the tenant.
  KeyBuilder& account(std::string_view account);

  Key build() const;

 private:
  KeyBuilder& field(char type, std::string_view tag, std::string_view value);

  Level level_;
  std::string sdk_version_;
  std::string account_;
  Sha256 hash_;
};

}  // namespace neutrond::cache
