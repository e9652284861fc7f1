#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>

#include "server/cache/counters.h"
#include "server/cache/directory.h"
#include "server/cache/entry.h"
#include "server/cache/lru.h"
#include "server/cache/purge.h"

namespace neutrond::cache {

/// One file an entry, in one folder. Thread-safe.
///
/// The files are the truth, and their modification times give the order of use after a restart. The index
/// only chooses what to evict, and mends itself when it proves wrong, so no lock is held across I/O.
class DiskTier {
 public:
  DiskTier(Directory& directory, std::string_view folder, uint64_t limit_bytes, Counters& counters);
  ~DiskTier();

  /// Removes a damaged entry.
  std::optional<Entry> load(const Digest& key);
  /// Ignores an entry that is larger than the limit.
  void store(const Digest& key, const EncodedEntry& entry);
  /// Keeps an entry that a faster tier serves from looking idle here. Does no I/O.
  void note_use(const Digest& key);
  void purge(Purge& purge);
  void describe(TierStatistics& statistics) const;

 private:
  std::string path_of(const Digest& key) const { return folder_ + "/" + key.hex(); }
  void scan();
  void admit(const Digest& key, uint64_t file_size);
  void forget(const Digest& key);
  void evict_to(uint64_t limit);
  bool free_space_for(const Digest& key, uint64_t file_size);
  bool is_time_to_rescan(uint64_t written);
  void save_uses();
  DiskResult<> purge_entry(const Digest& key, Purge& purge);
  void report(std::string_view action, const std::string& path, std::error_code error);

  Directory& directory_;
  Disk& disk_;
  const std::string folder_;
  const uint64_t limit_bytes_;
  Counters& counters_;

  mutable std::mutex mutex_;
  Lru<std::monostate> index_;
  std::unordered_map<Digest, Time, DigestHash> unsaved_uses_;
  uint64_t written_since_scan_ = 0;
};

}  // namespace neutrond::cache
