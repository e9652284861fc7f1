#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "client/cpp/client.h"
#include "common/host/files.h"

namespace neutrond::cli {

/// Takes a program as it arrives. Until it is given a name, nothing is left of it however the process ends.
class UnnamedFile final : public client::ProgramSink {
 public:
  /// Unset if the folder's file system has no such files.
  static std::optional<UnnamedFile> create_in(const std::filesystem::path& folder);

  void begin(uint64_t size) override;
  void append(std::string_view bytes) override;

  /// `path` must be free. Sets `errno` if this fails, or if a write did.
  [[nodiscard]] bool link_as(const std::filesystem::path& path) const;

 private:
  std::string path_in_proc() const;

  Descriptor file_;
  bool has_begun_ = false;
  int write_error_ = 0;
};

}  // namespace neutrond::cli
