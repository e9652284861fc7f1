#include "server/cache/disk.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "common/host/files.h"

namespace neutrond::cache {
namespace {

std::unexpected<std::error_code> last_disk_error() {
  return std::unexpected(std::error_code(errno, std::generic_category()));
}

DiskResult<> checked(int status) {
  if (status != 0) return last_disk_error();
  return {};
}

/// Converters are child processes, and must not inherit the directory's lock. A FIFO must not block us.
Descriptor open_file(const std::string& path, int flags) {
  return Descriptor(::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, S_IRUSR | S_IWUSR));
}

Time time_of(const timespec& time) {
  return Time(std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec));
}

}  // namespace

DiskResult<> Disk::make_directory(const std::string& path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    if (::mkdir(path.substr(0, end).c_str(), S_IRWXU) != 0 && errno != EEXIST) return last_disk_error();
  }
  return {};
}

DiskResult<std::shared_ptr<void>> Disk::lock(const std::string& path, bool shared) {
  // Locking the directory itself, not a file in it, works on a read-only disk too.
  auto directory = std::make_shared<Descriptor>(open_file(path, O_RDONLY | O_DIRECTORY));
  if (!*directory || ::flock(directory->get(), (shared ? LOCK_SH : LOCK_EX) | LOCK_NB) != 0) {
    return last_disk_error();
  }
  return directory;
}

DiskResult<std::vector<FileInfo>> Disk::list(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(::opendir(path.c_str()), ::closedir);
  if (!directory) return last_disk_error();
  std::vector<FileInfo> files;
  while (const dirent* item = ::readdir(directory.get())) {
    struct stat status{};
    if (::fstatat(::dirfd(directory.get()), item->d_name, &status, 0) == 0 && S_ISREG(status.st_mode)) {
      files.push_back({item->d_name, static_cast<uint64_t>(status.st_size), time_of(status.st_mtim)});
    }
  }
  return files;
}

DiskResult<Bytes> Disk::read(const std::string& path, uint64_t limit) {
  const Descriptor file = open_file(path, O_RDONLY);
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return last_disk_error();

  // A mapping would save the copy, but the bytes could then change after their checksum was checked.
  static_assert(__STDCPP_DEFAULT_NEW_ALIGNMENT__ >= 16);
  const uint64_t size = std::min<uint64_t>(status.st_size, limit);
  const std::shared_ptr<uint8_t[]> buffer(new (std::nothrow) uint8_t[size]);
  if (!buffer) return std::unexpected(std::make_error_code(std::errc::not_enough_memory));

  uint64_t filled = 0;
  while (filled < size) {
    const ssize_t count = ::read(file.get(), buffer.get() + filled, size - filled);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return last_disk_error();
    if (count > 0) filled += count;
  }
  return Bytes(buffer, {buffer.get(), filled});
}

DiskResult<> Disk::create(const std::string& path, std::span<const Bytes> pieces) {
  const Descriptor file = open_file(path, O_WRONLY | O_CREAT | O_EXCL);
  if (!file) return last_disk_error();
  for (const Bytes& piece : pieces) {
    if (!write_all(file.get(), piece.view())) return last_disk_error();
  }
  return checked(confirm_writes(file.get()) ? 0 : -1);
}

DiskResult<> Disk::rename(const std::string& from, const std::string& to) {
  return checked(std::rename(from.c_str(), to.c_str()));
}

DiskResult<> Disk::remove(const std::string& path) { return checked(::unlink(path.c_str())); }

DiskResult<> Disk::set_modified(const std::string& path, Time time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  const timespec stamp{seconds.time_since_epoch().count(), std::chrono::nanoseconds(time - seconds).count()};
  const timespec accessed_and_modified[] = {stamp, stamp};
  return checked(::utimensat(AT_FDCWD, path.c_str(), accessed_and_modified, 0));
}

}  // namespace neutrond::cache
