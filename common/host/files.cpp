#include "common/host/files.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <new>
#include <system_error>

#include "common/base/quantities.h"

namespace neutrond {

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::string system_error_text() { return std::generic_category().message(errno); }

std::string expand_home(std::string_view path) {
  if (path != "~" && !path.starts_with("~/")) return std::string(path);
  const char* home = std::getenv("HOME");
  passwd account{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  if (home == nullptr || *home == '\0') {
    getpwuid_r(geteuid(), &account, strings.data(), strings.size(), &found);
    home = found != nullptr ? account.pw_dir : "~";
  }
  return home + std::string(path.substr(1));
}

std::string absolute_path(std::string_view path) {
  std::error_code ignored;
  return std::filesystem::absolute(expand_home(path), ignored);
}

Result<Bytes> read_file(const std::string& path, int64_t max_bytes) try {
  const auto unreadable = [&] {
    return fail(ErrorCode::invalid_option, "cannot read {}: {}", path, system_error_text());
  };
  const auto too_large = [&] {
    return fail(ErrorCode::limit_exceeded, "{} is larger than the limit of {}", path, size_text(max_bytes));
  };
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) return unreadable();
  if (status.st_size > max_bytes) return too_large();

  // One spare byte shows the end of a regular file without growing the buffer.
  size_t capacity = std::max<size_t>(status.st_size + 1, 4096);
  auto buffer = std::make_shared_for_overwrite<uint8_t[]>(capacity);
  size_t size = 0;
  while (true) {
    if (size == capacity) {
      capacity = std::cmp_less(2 * capacity, max_bytes) ? 2 * capacity : max_bytes + 1;
      auto larger = std::make_shared_for_overwrite<uint8_t[]>(capacity);
      std::copy_n(buffer.get(), size, larger.get());
      buffer = std::move(larger);
    }
    const ssize_t count = read(file.get(), buffer.get() + size, capacity - size);
    if (count == 0) return Bytes(buffer, {buffer.get(), size});
    if (count < 0 && errno != EINTR) return unreadable();
    size += std::max<ssize_t>(count, 0);
    if (size > max_bytes) return too_large();
  }
} catch (const std::bad_alloc&) {
  return fail(ErrorCode::limit_exceeded, "{} does not fit in memory", path);
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

bool confirm_writes(int descriptor) { return close(dup(descriptor)) == 0; }

}  // namespace neutrond
