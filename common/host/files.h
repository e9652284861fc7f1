#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "common/base/bytes.h"
#include "common/base/error.h"

namespace neutrond {

/// Owns a file descriptor, or -1.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

/// The text of `errno`.
std::string system_error_text();

/// "~" or "~/cache" as a shell would pass it on. No shell sees a path in a file, or one after "--flag=".
std::string expand_home(std::string_view path);

/// Expands the home folder too. Symbolic links stay.
std::string absolute_path(std::string_view path);

/// Reads a file or a pipe to its end, but never beyond `max_bytes`. Errors name the path.
Result<Bytes> read_file(const std::string& path, int64_t max_bytes);

/// Sets `errno` if it fails.
[[nodiscard]] bool write_all(int descriptor, std::string_view bytes);

/// A network file system may report a full disk only on closing. Sets `errno` if it fails.
[[nodiscard]] bool confirm_writes(int descriptor);

}  // namespace neutrond
