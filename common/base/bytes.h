#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace neutrond {

/// Immutable bytes with shared ownership. Copies and slices are cheap, and safe across threads.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::vector<uint8_t> bytes);
  explicit Bytes(std::string bytes);
  /// `owner` keeps `bytes` alive.
  Bytes(std::shared_ptr<const void> owner, std::span<const uint8_t> bytes)
      : owner_(std::move(owner)), bytes_(bytes) {}

  const uint8_t* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  std::span<const uint8_t> span() const { return bytes_; }
  std::string_view view() const { return {reinterpret_cast<const char*>(data()), size()}; }

  /// The range must lie inside these bytes.
  Bytes slice(size_t offset, size_t length) const { return {owner_, bytes_.subspan(offset, length)}; }

  friend bool operator==(const Bytes& a, const Bytes& b) { return a.view() == b.view(); }

 private:
  std::shared_ptr<const void> owner_;
  std::span<const uint8_t> bytes_;
};

template <typename T>
constexpr T round_up(T value, T multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

}  // namespace neutrond
