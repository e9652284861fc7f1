#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/error.h"

namespace neutrond {

/// A directory that only this user can enter, removed with all that is in it on destruction.
class RunDirectory {
 public:
  /// An empty `parent` means the system's temporary directory.
  static Result<RunDirectory> create(const std::string& parent);

  RunDirectory(RunDirectory&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  RunDirectory& operator=(RunDirectory&&) = delete;
  ~RunDirectory();

  const std::filesystem::path& path() const { return path_; }

  Result<> write(std::string_view name, std::string_view contents) const;
  /// Nothing unless `name` is a regular file: a link or a pipe in its place is never opened.
  std::optional<std::string> read(std::string_view name) const;
  /// The size of all that it holds, with a block for each entry so that empty files count too.
  int64_t bytes() const;

 private:
  explicit RunDirectory(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

}  // namespace neutrond
