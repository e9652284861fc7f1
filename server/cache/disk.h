#pragma once

#include <cstdint>
#include <expected>
#include <memory>
#include <span>
#include <string>
#include <system_error>
#include <vector>

#include "common/base/bytes.h"
#include "server/cache/clock.h"

namespace neutrond::cache {

template <typename T = void>
using DiskResult = std::expected<T, std::error_code>;

struct FileInfo {
  std::string name;
  uint64_t size = 0;
  Time modified;
};

/// All the file access of the cache, which tests override to fill or break the disk. Thread-safe.
class Disk {
 public:
  virtual ~Disk() = default;

  /// With any missing parents. What is created is private to the user.
  virtual DiskResult<> make_directory(const std::string& path);
  /// Holds a directory's lock until the result is dropped. Fails at once, as `operation_would_block`.
  virtual DiskResult<std::shared_ptr<void>> lock(const std::string& path, bool shared);
  /// The regular files in a directory.
  virtual DiskResult<std::vector<FileInfo>> list(const std::string& path);

  /// At most the first `limit` bytes, aligned to 16.
  virtual DiskResult<Bytes> read(const std::string& path, uint64_t limit);
  /// Makes a new file. A failure may leave a part of it behind.
  virtual DiskResult<> create(const std::string& path, std::span<const Bytes> pieces);
  virtual DiskResult<> rename(const std::string& from, const std::string& to);
  virtual DiskResult<> remove(const std::string& path);
  virtual DiskResult<> set_modified(const std::string& path, Time time);
};

template <typename T>
bool is_missing(const DiskResult<T>& result) {
  return !result && (result.error() == std::errc::no_such_file_or_directory ||
                     result.error() == std::errc::not_a_directory);
}

}  // namespace neutrond::cache
