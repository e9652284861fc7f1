#include "client/cli/unnamed_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

namespace neutrond::cli {

std::optional<UnnamedFile> UnnamedFile::create_in(const std::filesystem::path& folder) {
  UnnamedFile unnamed;
  unnamed.file_ = Descriptor(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  if (!unnamed.file_ || access(unnamed.path_in_proc().c_str(), F_OK) != 0) return std::nullopt;
  return unnamed;
}

void UnnamedFile::begin(uint64_t size) {
  const bool is_repeat = std::exchange(has_begun_, true);
  const bool is_empty =
      !is_repeat || (ftruncate(file_.get(), 0) == 0 && lseek(file_.get(), 0, SEEK_SET) == 0);
  write_error_ = is_empty ? 0 : errno;
  reserve_room(file_.get(), size);
}

void UnnamedFile::append(std::string_view bytes) {
  if (write_error_ == 0 && !write_all(file_.get(), bytes)) write_error_ = errno;
}

bool UnnamedFile::link_as(const std::filesystem::path& path) const {
  errno = write_error_;
  return write_error_ == 0 && confirm_writes(file_.get()) &&
         linkat(AT_FDCWD, path_in_proc().c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

/// Linking by the descriptor alone takes a privilege.
std::string UnnamedFile::path_in_proc() const { return fmt::format("/proc/self/fd/{}", file_.get()); }

}  // namespace neutrond::cli
