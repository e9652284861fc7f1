#pragma once

#include "server/cache/entry.h"
#include "server/cache/fingerprint.h"

// What the files in golden/ hold. They stand for caches in the field: never change them, only add others.

namespace neutrond::cache {

inline constexpr std::string_view kGoldenDirectory = "tests/server/cache/golden/directory-1";
/// As `redis-cli --pipe` reads it.
inline constexpr std::string_view kGoldenRedis = "tests/server/cache/golden/redis-1.resp";

inline Entry golden_entry() {
  const std::vector<std::string> flags = {"a", "bc"};
  const std::vector<uint8_t> bytes = {0, 255};
  const Key key = KeyBuilder(Level::partition, "acme")
                      .text("target", "imxrt700")
                      .texts("flags", flags)
                      .bytes("model", bytes)
                      .digest("input", sha256("abc"))
                      .number("count", -2)
                      .flag("profile", true)
                      .sdk_version("3.1.3")
                      .build();
  return {key,
          {Bytes(std::string("first")), Bytes(), Bytes(std::string("the third part"))},
          std::chrono::seconds(7)};
}

/// Under the label "kws" of the tenant "acme".
inline Fingerprint golden_fingerprint() {
  return {{sha256("weights"), sha256("graph")}, "options", "sdk", "compiler"};
}

}  // namespace neutrond::cache
