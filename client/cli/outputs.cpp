#include "client/cli/outputs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <map>
#include <random>

#include "common/host/files.h"

namespace neutrond::cli {
namespace {

namespace fs = std::filesystem;

auto unwritable(const std::string& path, ErrorCode code = ErrorCode::internal) {
  return fail(code, "cannot write {}: {}", path, system_error_text());
}

bool is_stream(const std::string& path) {
  struct stat status{};
  // /dev/stdout may lead to a regular file, which the shell holds open.
  const bool is_descriptor = path.starts_with("/dev/std") || path.starts_with("/dev/fd/");
  return is_descriptor ||
         (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

/// Whether a stream is the file or the pipe that standard output goes to.
bool is_standard_output(const std::string& path) {
  struct stat named{};
  struct stat output{};
  return stat(path.c_str(), &named) == 0 && fstat(STDOUT_FILENO, &output) == 0 && !S_ISCHR(named.st_mode) &&
         named.st_dev == output.st_dev && named.st_ino == output.st_ino;
}

/// Where the bytes end up, also when the last link leads to no file yet.
fs::path destination(fs::path path) {
  std::error_code ignored;
  constexpr int kMaxLinks = 40;
  for (int i = 0; i < kMaxLinks && fs::is_symlink(path, ignored); ++i) {
    path = path.parent_path() / fs::read_symlink(path, ignored);
  }
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  return resolved.empty() ? path : resolved;
}

/// Files that are written but not yet in place. Signals wait meanwhile, so that none is left behind.
class Staging {
 public:
  Staging() {
    for (auto& [number, previous] : handlers_)
      previous = std::signal(number, [](int caught) { deferred_ = caught; });
  }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() {
    for (const File& file : files_) {
      if (!file.is_in_place) unlink(file.temporary.c_str());
      if (!file.backup.empty()) unlink(file.backup.c_str());
    }
    for (const auto& [number, previous] : handlers_) std::signal(number, previous);
    if (deferred_ != 0) std::raise(deferred_);
  }

  Result<> add(const Output& output) {
    const fs::path target = destination(output.path);
    const fs::path temporary = target.parent_path() / fmt::format(".neutronc-{}-{:08x}", getpid(), random_());
    const Descriptor file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!file) return unwritable(output.path);
    files_.push_back({temporary, target});
    if (struct stat existing{}; stat(target.c_str(), &existing) == 0) {
      if (S_ISDIR(existing.st_mode)) return fail(ErrorCode::invalid_option, "{} is a folder", output.path);
      fchmod(file.get(), existing.st_mode & 0777);
    }
    if (!write_all(file.get(), output.contents.view()) || !confirm_writes(file.get()))
      return unwritable(output.path);
    return {};
  }

  /// No system call renames several files, so a failure puts back those that were replaced before it.
  Result<> commit() {
    for (auto file = files_.begin(); file != files_.end(); ++file) {
      if (replace(*file, /*may_be_undone=*/std::next(file) != files_.end())) continue;
      const auto failure = unwritable(file->target);
      undo();
      return failure;
    }
    return {};
  }

 private:
  struct File {
    fs::path temporary;
    fs::path target;
    fs::path backup;  // Set while it holds what the target was.
    bool is_in_place = false;
  };

  /// Sets `errno` if it fails.
  static bool replace(File& file, bool may_be_undone) {
    if (may_be_undone) {
      const fs::path backup = file.temporary.string() + ".old";
      // A second link leaves the target in place meanwhile, but not every file system has links.
      if (link(file.target.c_str(), backup.c_str()) == 0 ||
          rename(file.target.c_str(), backup.c_str()) == 0) {
        file.backup = backup;
      } else if (errno != ENOENT) {
        return false;
      }
    }
    return file.is_in_place = rename(file.temporary.c_str(), file.target.c_str()) == 0;
  }

  void undo() {
    for (File& file : files_) {
      if (file.backup.empty()) {
        if (file.is_in_place) unlink(file.target.c_str());
      } else if (rename(file.backup.c_str(), file.target.c_str()) != 0) {
        file.backup.clear();  // It is the only copy now, and so it stays.
      }
    }
  }

  std::vector<File> files_;
  std::random_device random_;
  std::map<int, void (*)(int)> handlers_{{SIGINT, nullptr}, {SIGTERM, nullptr}, {SIGHUP, nullptr}};
  static inline std::atomic<int> deferred_ = 0;
};

}  // namespace

bool same_file(const std::string& a, const std::string& b) {
  if (a.empty() || b.empty() || is_stream(a) || is_stream(b)) return false;
  return destination(a) == destination(b);
}

Result<> check_outputs(const std::vector<std::string>& outputs, std::vector<std::string> inputs) {
  for (const std::string& path : outputs) {
    // Later on, the number of a closed descriptor would name one of our own.
    if (is_stream(path) && access(path.c_str(), F_OK) != 0)
      return unwritable(path, ErrorCode::invalid_option);
    if (path.empty() || is_stream(path)) continue;
    const fs::path target = destination(path);
    std::error_code ignored;
    if (fs::is_directory(target, ignored) || path.ends_with('/')) {
      return fail(ErrorCode::invalid_option, "{} is a folder; name a file", path);
    }
    if (access((target.parent_path() / ".").c_str(), W_OK) != 0)
      return unwritable(path, ErrorCode::invalid_option);
    for (const std::string& other : inputs) {
      if (same_file(path, other)) {
        return fail(ErrorCode::invalid_option, "writing {} would replace {}, which this command also uses",
                    path, other);
      }
    }
    inputs.push_back(path);
  }
  return {};
}

Result<> write_outputs(const std::vector<Output>& outputs) {
  bool took_standard_output = false;
  for (const Output& output : outputs) {
    if (!is_stream(output.path)) continue;
    const bool is_ours = is_standard_output(output.path);
    took_standard_output |= is_ours;
    const Descriptor stream(is_ours ? dup(STDOUT_FILENO)
                                    : open(output.path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    if (!stream || !write_all(stream.get(), output.contents.view())) return unwritable(output.path);
  }
  // Whatever is printed from here on would become part of that output.
  if (took_standard_output) dup2(STDERR_FILENO, STDOUT_FILENO);

  Staging staging;
  for (const Output& output : outputs) {
    if (!is_stream(output.path)) RETURN_IF_ERROR(staging.add(output));
  }
  return staging.commit();
}

}  // namespace neutrond::cli
