#include "server/toolchain/run_directory.h"

#include <cerrno>
#include <cstdlib>
#include <fstream>

namespace neutrond {

namespace fs = std::filesystem;

namespace {

/// Calls `visit` with each entry below `root` before entering it, and follows no links.
template <typename Visit>
void walk(const fs::path& root, Visit visit) {
  std::error_code error;
  fs::recursive_directory_iterator entry(root, fs::directory_options::skip_permission_denied, error);
  for (; !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    std::error_code vanished;
    visit(entry->path(), entry->symlink_status(vanished).type());
  }
}

}  // namespace

Result<RunDirectory> RunDirectory::create(const std::string& parent) {
  std::error_code error;
  const fs::path base = parent.empty() ? fs::temp_directory_path(error) : fs::path(parent);
  std::string pattern;
  if (!error) fs::create_directories(base, error);
  if (!error) pattern = fs::absolute(base / "neutrond-run-XXXXXX", error).string();
  if (!error && mkdtemp(pattern.data()) == nullptr) error.assign(errno, std::generic_category());
  if (error) {
    return fail(ErrorCode::toolchain_unavailable, "cannot make a directory for the converter in {}: {}",
                base.empty() ? "TMPDIR" : base.string(), error.message());
  }
  return RunDirectory(pattern);
}

RunDirectory::~RunDirectory() {
  if (path_.empty()) return;
  std::error_code ignored;
  // The converter may have left directories that cannot be emptied as they are.
  fs::permissions(path_, fs::perms::owner_all, ignored);
  walk(path_, [&](const fs::path& entry, fs::file_type type) {
    if (type == fs::file_type::directory) fs::permissions(entry, fs::perms::owner_all, ignored);
  });
  fs::remove_all(path_, ignored);
}

Result<> RunDirectory::write(std::string_view name, std::string_view contents) const {
  std::ofstream file(path_ / name, std::ios::binary);
  file << contents;
  file.close();
  if (file) return {};
  return fail(ErrorCode::toolchain_unavailable, "cannot write the converter's input in {}: {}",
              path_.parent_path().string(), std::generic_category().message(errno));
}

std::optional<std::string> RunDirectory::read(std::string_view name) const {
  const fs::path path = path_ / name;
  std::error_code error;
  if (!fs::is_regular_file(fs::symlink_status(path, error))) return std::nullopt;
  const uintmax_t size = fs::file_size(path, error);
  if (error) return std::nullopt;
  std::string contents(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(contents.data(), std::ssize(contents))) return std::nullopt;
  return contents;
}

int64_t RunDirectory::bytes() const {
  constexpr int64_t kBlock = 4096;
  int64_t total = 0;
  walk(path_, [&](const fs::path& entry, fs::file_type type) {
    std::error_code vanished;
    const uintmax_t size = type == fs::file_type::regular ? fs::file_size(entry, vanished) : 0;
    total += kBlock + (vanished ? 0 : static_cast<int64_t>(size));
  });
  return total;
}

}  // namespace neutrond
