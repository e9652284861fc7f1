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
      counters_(counters),
      marks_(directory, folder) {
  scan();
}

DiskTier::~DiskTier() { save_uses(); }

std::optional<Entry> DiskTier::load(const Key& key) {
  const std::string path = path_of(key.digest);
  const DiskResult<Bytes> stored = disk_.read(path, limit_bytes_);
  if (!stored) {
    is_missing(stored) ? forget(key.digest) : report("read", path, stored.error());
    return std::nullopt;
  }

  auto entry = decode_entry(*stored, key.digest);
  if (!entry) {
    forget(key.digest);
    std::ignore = disk_.remove(path);
    counters_.record(Event::Kind::damaged, Tier::disk, fmt::format("dropped {}: {}", path, entry.error()));
    return std::nullopt;
  }
  admit(key, stored->size());
  mark(key.digest);
  std::ignore = disk_.set_modified(path, directory_.clock().now());
  return *std::move(entry);
}

void DiskTier::store(const Key& key, const EncodedEntry& entry) {
  if (!has_room(key, entry.size(), limit_bytes_)) return;
  save_uses();
  admit(key, entry.size());  // Makes room first, so that the files stay within the limit.

  const std::string path = path_of(key.digest);
  DiskResult<> written = directory_.replace(path, entry.pieces());
  if (is_full(written) && free_space_for(key, entry.size()))
    written = directory_.replace(path, entry.pieces());
  if (!written) {
    forget(key.digest);
    report("write", path, written.error());
    return;
  }

  admit(key, entry.size());  // Another thread may have found no file meanwhile, and forgotten it.
  mark(key.digest);
  counters_.record(Event::Kind::write, Tier::disk);
  if (is_time_to_rescan(disk_cost(entry.size()))) scan();
}

void DiskTier::note_use(const Key& key) {
  const Time now = directory_.clock().now();
  const std::lock_guard lock(mutex_);
  if (index_.use(key.digest, key.account, now)) unsaved_uses_[key.digest] = now;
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
  statistics.entries = index_.size();
  statistics.bytes = index_.bytes();
  statistics.bytes_by_account = index_.bytes_by_account();
  statistics.limit_bytes = limit_bytes_;
}

void DiskTier::scan() {
  save_uses();
  // Before the entries, since a mark is made after its entry. One that is left over then has none.
  AccountMarks::Accounts marked = marks_.read();
  auto files = disk_.list(folder_);
  if (!files) {
    if (!is_missing(files)) report("list", folder_, files.error());
    return;
  }
  std::ranges::sort(*files, {}, &FileInfo::modified);
  Lru<std::string> found;
  for (const FileInfo& file : *files) {
    const std::optional<Digest> key = key_of(file);
    if (!key) continue;
    const auto node = marked.extract(*key);
    const std::string account = node ? node.mapped() : "";
    found.put({*key, account, disk_cost(file.size), file.modified, account});
  }
  for (const auto& [key, account] : marked) marks_.remove(key, account);
  {
    const std::lock_guard lock(mutex_);
    std::swap(index_, found);
  }
  evict_to(limit_bytes_);
}

bool DiskTier::has_room(const Key& key, uint64_t file_size, uint64_t limit) const {
  const Time now = directory_.clock().now();
  const std::lock_guard lock(mutex_);
  return index_.has_room(key.account, disk_cost(file_size), limit, now);
}

void DiskTier::admit(const Key& key, uint64_t file_size) {
  const Time now = directory_.clock().now();
  {
    const std::lock_guard lock(mutex_);
    const auto* known = index_.use(key.digest, key.account, now);
    index_.put({key.digest, known ? known->account : key.account, disk_cost(file_size), now,
                known ? known->value : ""});
  }
  evict_to(limit_bytes_);
}

/// Brings the entry's mark in line with the index.
void DiskTier::mark(const Digest& key) {
  std::unique_lock lock(mutex_);
  auto* item = index_.find(key);
  if (item == nullptr || item->value == item->account) return;
  const std::string account = item->account;
  const std::string outdated = std::exchange(item->value, account);
  lock.unlock();
  marks_.remove(key, outdated);
  marks_.add(key, account);
}

void DiskTier::forget(const Digest& key) {
  std::unique_lock lock(mutex_);
  const std::optional<std::string> marked = index_.erase(key);
  lock.unlock();
  if (marked) marks_.remove(key, *marked);
}

void DiskTier::evict_to(uint64_t limit) {
  const Time now = directory_.clock().now();
  std::unique_lock lock(mutex_);
  const auto evicted = index_.shrink_to(limit, now);
  lock.unlock();

  for (const auto& item : evicted) {
    marks_.remove(item.key, item.value);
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
bool DiskTier::free_space_for(const Key& key, uint64_t file_size) {
  std::unique_lock lock(mutex_);
  // The index counts the new entry already.
  const uint64_t written = index_.bytes() - std::min(index_.bytes(), disk_cost(file_size));
  lock.unlock();

  if (!has_room(key, file_size, written)) return false;
  evict_to(written);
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
  for (const auto& [key, time] : uses) {
    std::ignore = disk_.set_modified(path_of(key), time);
    mark(key);
  }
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
