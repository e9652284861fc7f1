#pragma once

#include "server/cache/entry.h"
#include "server/cache/fingerprint.h"

// What the files in golden/ hold. They stand for caches in the field: never change them, only add others.

namespace neutrond::cache {

inline constexpr std::string_view kGoldenDirectory = "tests/server/cache/golden/directory-1";
/// As `redis-cli --pipe` reads it.
inline constexpr std::string_view kGoldenRedis = "tests/server/cache/golden/redis-1.resp";
/// The same, signed with kGoldenSigningKey, and a log with a purge of the SDK 3.2.0.
inline constexpr std::string_view kGoldenSignedRedis = "tests/server/cache/golden/redis-2.resp";
inline constexpr std::string_view kGoldenSigningKey = "the-golden-key-of-the-test-suite";

inline Entry golden_entry() {
  const auto digest = Digest::from_hex("86e18ca79fd2a9365595df1ea2d838c5f38fb27a4b1be9f3af55bb296225b3cc");
  return {{Level::partition, digest.value(), "3.1.3"},
          {Bytes(std::string("first")), Bytes(), Bytes(std::string("the third part"))},
          std::chrono::seconds(7)};
}

/// Under the label "kws" of the tenant "acme".
inline Fingerprint golden_fingerprint() {
  return {{sha256("weights"), sha256("graph")}, "options", "sdk", "compiler"};
}

}  // namespace neutrond::cache
