#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/cache/cache.h"

namespace neutrond::cache {

/// How things are named and kept in Redis. Layout 1 has plain values, and layout 2 signed ones. The number is
/// in every name, so replicas that disagree about it can share a server without meeting. Thread-safe.
class RedisLayout {
 public:
  /// Layout 1 without keys.
  explicit RedisLayout(const Replaceable<SigningKeys>* keys = nullptr) : keys_(keys) {}

  bool is_signed() const { return keys_ != nullptr; }
  std::string name_of(std::string_view rest) const;

  /// The value to store under `name`. Its signature holds for no other name.
  std::vector<Bytes> seal(std::string_view name, std::vector<Bytes> pieces) const;
  /// Nothing, unless one of the keys has signed it for `name`.
  std::optional<Bytes> unseal(std::string_view name, const Bytes& value) const;

 private:
  const Replaceable<SigningKeys>* keys_;
};

}  // namespace neutrond::cache
