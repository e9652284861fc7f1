#pragma once

#include <chrono>
#include <cstdint>
#include <expected>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/bytes.h"
#include "server/cache/key.h"

namespace neutrond::cache {

inline constexpr uint32_t kEntryFormat = 1;
/// This much of an entry's start holds its key.
inline constexpr size_t kEntryHeadBytes = 1024;

struct Entry {
  Key key;
  std::vector<Bytes> parts;
  std::chrono::nanoseconds compute_time{};
};

/// The stored form, which docs/cache.md describes. It shares the entry's parts and does not copy them.
class EncodedEntry {
 public:
  explicit EncodedEntry(const Entry& entry);
  /// From bytes that `decode_entry` accepted.
  explicit EncodedEntry(Bytes stored) { append(std::move(stored)); }

  const std::vector<Bytes>& pieces() const { return pieces_; }
  uint64_t size() const { return size_; }

 private:
  void append(Bytes piece);
  void align();

  std::vector<Bytes> pieces_;
  uint64_t size_ = 0;
};

/// The parts are slices of `stored`. The error is a clause that says what is wrong.
std::expected<Entry, std::string> decode_entry(const Bytes& stored, const Digest& expected_key);

/// The key in an entry's first kEntryHeadBytes. The checksum is not consulted.
std::optional<Key> peek_key(std::string_view head);

}  // namespace neutrond::cache
