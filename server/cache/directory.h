#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>

#include "server/cache/cache.h"
#include "server/cache/counters.h"
#include "server/cache/disk.h"

namespace neutrond::cache {

/// The cache directory: locked, of a known format, and written only by atomic replacement. Thread-safe.
class Directory {
 public:
  /// `config.disk` and `config.clock` must be set.
  static Result<std::unique_ptr<Directory>> open(const Config& config, Counters& counters);
  explicit Directory(const Config& config);

  Disk& disk() const { return *disk_; }
  Clock& clock() const { return *clock_; }
  /// Whether another daemon may write here too.
  bool is_shared() const { return shared_; }
  /// Whether the last write succeeded.
  bool is_writable() const { return writable_; }
  std::string path_of(std::string_view name) const;

  /// Readers see the old file or the whole new one. Nothing is synced, since a file that a power cut
  /// damages fails its checksum.
  DiskResult<> replace(const std::string& path, std::span<const Bytes> pieces);
  /// Lets a successor lock the directory, and goes on using it. Call it once.
  void hand_over();

 private:
  Result<> lock(std::chrono::milliseconds patience, Counters& counters);
  /// A daemon that has handed over locks the folder of unfinished files instead, until it exits.
  bool has_predecessor() const;
  Result<> check_format(Counters& counters);
  void remove_unfinished_files();

  const std::string root_;
  std::atomic<bool> shared_;
  const std::shared_ptr<Disk> disk_;
  const std::shared_ptr<Clock> clock_;
  std::shared_ptr<void> lock_;
  std::atomic<bool> writable_ = true;
};

}  // namespace neutrond::cache
