#pragma once

#include <atomic>
#include <functional>
#include <utility>

#include "server/cache/disk.h"

namespace neutrond::cache {

/// The real disk, with faults to switch on.
class FaultyDisk : public Disk {
 public:
  std::atomic<bool> read_only = false;
  std::atomic<bool> unreadable = false;
  /// So many writes stop half way for lack of space.
  std::atomic<int> writes_that_fill = 0;
  /// Runs once, after the next read that succeeds.
  std::function<void()> after_read;
  /// Runs once, before the next write.
  std::function<void()> before_write;

  DiskResult<Bytes> read(const std::string& path, uint64_t limit) override {
    if (unreadable) return fault(std::errc::io_error);
    DiskResult<Bytes> bytes = Disk::read(path, limit);
    if (bytes && after_read) std::exchange(after_read, nullptr)();
    return bytes;
  }
  DiskResult<> create(const std::string& path, std::span<const Bytes> pieces) override {
    if (before_write) std::exchange(before_write, nullptr)();
    if (read_only) return fault(std::errc::read_only_file_system);
    if (writes_that_fill == 0) return Disk::create(path, pieces);
    --writes_that_fill;
    std::ignore = Disk::create(path, pieces.first(pieces.size() / 2));
    return fault(std::errc::no_space_on_device);
  }
  DiskResult<> remove(const std::string& path) override {
    return read_only ? fault(std::errc::read_only_file_system) : Disk::remove(path);
  }
  DiskResult<> set_modified(const std::string& path, Time time) override {
    return read_only ? fault(std::errc::read_only_file_system) : Disk::set_modified(path, time);
  }

 private:
  static std::unexpected<std::error_code> fault(std::errc code) {
    return std::unexpected(make_error_code(code));
  }
};

}  // namespace neutrond::cache
