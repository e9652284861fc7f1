#include "server/cache/directory.h"

#include <charconv>

#include "server/cache/random_token.h"

namespace neutrond::cache {
namespace {

constexpr int kDirectoryFormat = 1;
constexpr std::string_view kFormatFile = "neutrond-cache-format";
constexpr std::string_view kIncomingFolder = "incoming";
constexpr std::string_view kUnfinishedSuffix = ".unfinished";
constexpr std::chrono::milliseconds kLockPoll{20};
/// In a shared directory, a younger unfinished file may be another daemon's write in progress.
constexpr std::chrono::hours kLongestWrite{1};

/// 0 if the text starts with no number.
int format_in(std::string_view text) {
  int format = 0;
  std::from_chars(text.data(), text.data() + text.size(), format);
  return format;
}

}  // namespace

Result<std::unique_ptr<Directory>> Directory::open(const Config& config, Counters& counters) {
  auto directory = std::make_unique<Directory>(config);
  RETURN_IF_ERROR(directory->lock(config.lock_wait, counters));
  RETURN_IF_ERROR(directory->check_format(counters));
  if (directory->has_predecessor()) directory->shared_ = true;
  directory->remove_unfinished_files();
  return directory;
}

Directory::Directory(const Config& config)
    : root_(config.directory), shared_(config.share_directory), disk_(config.disk), clock_(config.clock) {}

std::string Directory::path_of(std::string_view name) const { return fmt::format("{}/{}", root_, name); }

DiskResult<> Directory::replace(const std::string& path, std::span<const Bytes> pieces) {
  const std::string incoming = path_of(kIncomingFolder);
  const std::string unfinished = fmt::format("{}/{}{}", incoming, random_token(), kUnfinishedSuffix);
  const auto write = [&]() -> DiskResult<> {
    // Each time, because people empty a cache with rm -r while the daemon runs.
    RETURN_IF_ERROR(disk_->make_directory(incoming));
    RETURN_IF_ERROR(disk_->make_directory(path.substr(0, path.rfind('/'))));
    RETURN_IF_ERROR(disk_->create(unfinished, pieces));
    // The kernel's own stamps are too coarse to keep the order of use.
    std::ignore = disk_->set_modified(unfinished, clock_->now());
    return disk_->rename(unfinished, path);
  };
  const DiskResult<> written = write();
  if (!written) std::ignore = disk_->remove(unfinished);
  writable_ = written.has_value();
  return written;
}

void Directory::hand_over() {
  shared_ = true;
  const std::string incoming = path_of(kIncomingFolder);
  std::ignore = disk_->make_directory(incoming);
  lock_ = disk_->lock(incoming, true).value_or(nullptr);
}

bool Directory::has_predecessor() const {
  const auto held = disk_->lock(path_of(kIncomingFolder), false);
  return !held && held.error() == std::errc::operation_would_block;
}

Result<> Directory::lock(std::chrono::milliseconds patience, Counters& counters) {
  if (!disk_->make_directory(root_)) return {};  // Writing the format file reports it.
  for (;; patience -= kLockPoll) {
    auto held = disk_->lock(root_, shared_);
    if (held) {
      lock_ = *std::move(held);
      return {};
    }
    if (held.error() != std::errc::operation_would_block) {
      counters.record(Event::Kind::error, Tier::disk,
                      fmt::format("cannot lock the cache directory {}: {}", root_, held.error().message()));
      return {};
    }
    if (patience.count() <= 0) {
      return fail(ErrorCode::busy,
                  "the cache directory {} is locked by another neutrond; give each daemon its own", root_);
    }
    clock_->sleep(kLockPoll, {});
  }
}

Result<> Directory::check_format(Counters& counters) {
  const std::string path = path_of(kFormatFile);
  const int format = format_in(disk_->read(path, 64).value_or(Bytes()).view());
  if (format > kDirectoryFormat) {
    return fail(ErrorCode::invalid_option,
                "the cache directory {} has format {}, and this neutrond knows only up to {}; "
                "upgrade neutrond, or use another directory",
                root_, format, kDirectoryFormat);
  }
  if (format == kDirectoryFormat) return {};

  // The file is missing or damaged. Entries carry their own version, so none can be misread.
  const Bytes text(fmt::format("{}\n", kDirectoryFormat));
  if (const DiskResult<> written = replace(path, {&text, 1}); !written) {
    counters.record(
        Event::Kind::error, Tier::disk,
        fmt::format("cannot write to the cache directory {}: {}", root_, written.error().message()));
  }
  return {};
}

void Directory::remove_unfinished_files() {
  const std::string incoming = path_of(kIncomingFolder);
  for (const FileInfo& file : disk_->list(incoming).value_or(std::vector<FileInfo>())) {
    const bool abandoned = !shared_ || clock_->now() - file.modified > kLongestWrite;
    if (abandoned && file.name.ends_with(kUnfinishedSuffix)) {
      std::ignore = disk_->remove(incoming + "/" + file.name);
    }
  }
}

}  // namespace neutrond::cache
