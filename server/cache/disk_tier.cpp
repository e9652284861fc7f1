#include "server/cache/disk_tier.h"

#include <algorithm>
#include <cerrno>

namespace neutrond::cache {
namespace {

/// A file takes whole blocks, and most entries are small enough for that to matter.
uint64_t disk_cost(uint64_t file_size) { return round_up<uint64_t>(std::max<uint64_t>(file_size, 1), 4096); }

/// Daemons that share a directory look at each other's writes this often while each writes its limit.
constexpr uint64_t kScansPerLimit = 16;

/// Files with other names are not ours, and are left alone.
std::optional<Digest> key_of(const FileInfo& file) {
  const std::optional<Digest> key = Digest::from_hex(file.name);
  return key && key->hex() == file.name ? key : std::nullopt;
}

bool is_full(const DiskResult<>& result) {
  return !result && (result.error().value() == ENOSPC || result.error().value() == EDQUOT);
}

}  // namespace

DiskTier::DiskTier(Directory& directory, std::string_view folder, uint64_t limit_bytes, Counters& counters)
    : directory_(directory),
      disk_(directory.disk()),
      folder_(directory.path_of(folder)),
      limit_bytes_(limit_bytes),
      counters_(counters) {
  scan();
}

DiskTier::~DiskTier() { save_uses(); }

std::optional<Entry> DiskTier::load(const Digest& key) {
  const std::string path = path_of(key);
  const DiskResult<Bytes> stored = disk_.read(path, limit_bytes_);
  if (!stored) {
    is_missing(stored) ? forget(key) : report("read", path, stored.error());
    return std::nullopt;
  }

  auto entry = decode_entry(*stored, key);
  if (!entry) {
    forget(key);
    std::ignore = disk_.remove(path);
    counters_.record(Event::Kind::damaged, Tier::disk, fmt::format("dropped {}: {}", path, entry.error()));
    return std::nullopt;
  }
  admit(key, stored->size());
  std::ignore = disk_.set_modified(path, directory_.clock().now());
  return *std::move(entry);
}

void DiskTier::store(const Digest& key, const EncodedEntry& entry) {
  if (disk_cost(entry.size()) > limit_bytes_) return;
  save_uses();
  admit(key, entry.size());  // Makes room first, so that the files stay within the limit.

  const std::string path = path_of(key);
  DiskResult<> written = directory_.replace(path, entry.pieces());
  if (is_full(written) && free_space_for(key, entry.size()))
    written = directory_.replace(path, entry.pieces());
  if (!written) {
    forget(key);
    report("write", path, written.error());
    return;
  }

  admit(key, entry.size());  // Another thread may have found no file meanwhile, and forgotten it.
  counters_.record(Event::Kind::write, Tier::disk);
  if (is_time_to_rescan(disk_cost(entry.size()))) scan();
}

void DiskTier::note_use(const Digest& key) {
  const Time now = directory_.clock().now();
  const std::lock_guard lock(mutex_);
  if (index_.use(key)) unsaved_uses_[key] = now;
}

void DiskTier::purge(Purge& purge) {
  DiskResult<> outcome;
  if (purge.selection.key) {
    outcome = purge_entry(*purge.selection.key, purge);
  } else if (const auto files = disk_.list(folder_)) {
    for (const FileInfo& file : *files) {
      const std::optional<Digest> key = key_of(file);
      if (!key) continue;
      if (const DiskResult<> purged = purge_entry(*key, purge); !purged) outcome = purged;
    }
  } else if (!is_missing(files)) {
    outcome = std::unexpected(files.error());
  }
  if (!outcome) purge.failures.push_back("cannot purge the disk: " + outcome.error().message());
}

void DiskTier::describe(TierStatistics& statistics) const {
  const std::lock_guard lock(mutex_);
  statistics.enabled = true;
  statistics.healthy = directory_.is_writable();
  statistics.entries = index_.items().size();
  statistics.bytes = index_.bytes();
  statistics.limit_bytes = limit_bytes_;
}

void DiskTier::scan() {
  save_uses();
  auto files = disk_.list(folder_);
  if (!files) {
    if (!is_missing(files)) report("list", folder_, files.error());
    return;
  }
  std::ranges::sort(*files, {}, &FileInfo::modified);
  Lru<std::monostate> found;
  for (const FileInfo& file : *files) {
    if (const std::optional<Digest> key = key_of(file)) found.put(*key, disk_cost(file.size));
  }
  {
    const std::lock_guard lock(mutex_);
    std::swap(index_, found);
  }
  evict_to(limit_bytes_);
}

void DiskTier::admit(const Digest& key, uint64_t file_size) {
  {
    const std::lock_guard lock(mutex_);
    index_.put(key, disk_cost(file_size));
  }
  evict_to(limit_bytes_);
}

void DiskTier::forget(const Digest& key) {
  const std::lock_guard lock(mutex_);
  index_.erase(key);
}

void DiskTier::evict_to(uint64_t limit) {
  std::unique_lock lock(mutex_);
  const auto evicted = index_.shrink_to(limit);
  lock.unlock();

  for (const auto& item : evicted) {
    const std::string path = path_of(item.key);
    const DiskResult<> removed = disk_.remove(path);
    if (removed) {
      counters_.record(Event::Kind::eviction, Tier::disk);
    } else if (!is_missing(removed)) {
      report("evict", path, removed.error());
    }
  }
}

/// On a disk that fills before the limit is reached, new entries would otherwise never displace old ones.
bool DiskTier::free_space_for(const Digest& key, uint64_t file_size) {
  std::unique_lock lock(mutex_);
  index_.erase(key);
  const uint64_t held = index_.bytes();
  lock.unlock();

  if (held < disk_cost(file_size)) return false;
  evict_to(held - disk_cost(file_size));
  return true;
}

bool DiskTier::is_time_to_rescan(uint64_t written) {
  const std::lock_guard lock(mutex_);
  written_since_scan_ += written;
  if (!directory_.is_shared() || written_since_scan_ < limit_bytes_ / kScansPerLimit) return false;
  written_since_scan_ = 0;
  return true;
}

void DiskTier::save_uses() {
  std::unique_lock lock(mutex_);
  const auto uses = std::exchange(unsaved_uses_, {});
  lock.unlock();
  for (const auto& [key, time] : uses) std::ignore = disk_.set_modified(path_of(key), time);
}

DiskResult<> DiskTier::purge_entry(const Digest& key, Purge& purge) {
  const std::string path = path_of(key);
  if (purge.selection.sdk_version) {
    const DiskResult<Bytes> head = disk_.read(path, kEntryHeadBytes);
    if (head && !purge.selects_head(head->view())) return {};
  }
  const DiskResult<> removed = disk_.remove(path);
  if (!removed && !is_missing(removed)) return removed;
  if (removed) purge.removed.insert(key);
  forget(key);
  return {};
}

void DiskTier::report(std::string_view action, const std::string& path, std::error_code error) {
  counters_.record(Event::Kind::error, Tier::disk,
                   fmt::format("cannot {} {}: {}", action, path, error.message()));
}

}  // namespace neutrond::cache
