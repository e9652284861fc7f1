#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "server/cache/account_marks.h"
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
  std::optional<Entry> load(const Key& key);
  /// Ignores an entry that is larger than the limit, or than what other accounts' shares leave of it.
  void store(const Key& key, const EncodedEntry& entry);
  /// Keeps an entry that a faster tier serves from looking idle here. Does no I/O.
  void note_use(const Key& key);
  void purge(Purge& purge);
  void describe(TierStatistics& statistics) const;

 private:
  std::string path_of(const Digest& key) const { return folder_ + "/" + key.hex(); }
  void scan();
  bool has_room(const Key& key, uint64_t file_size, uint64_t limit) const;
  void admit(const Key& key, uint64_t file_size);
  void mark(const Digest& key);
  void forget(const Digest& key);
  void evict_to(uint64_t limit);
  bool free_space_for(const Key& key, uint64_t file_size);
  bool is_time_to_rescan(uint64_t written);
  void save_uses();
  DiskResult<> purge_entry(const Digest& key, Purge& purge);
  void report(std::string_view action, const std::string& path, std::error_code error);

  Directory& directory_;
  Disk& disk_;
  const std::string folder_;
  const uint64_t limit_bytes_;
  Counters& counters_;
  AccountMarks marks_;

  mutable std::mutex mutex_;
  Lru<std::string> index_;  // The value is the account that the entry's mark names.
  std::unordered_map<Digest, Time, DigestHash> unsaved_uses_;
  uint64_t written_since_scan_ = 0;
};

}  // namespace neutrond::cache
