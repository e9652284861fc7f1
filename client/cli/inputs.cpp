#include "client/cli/inputs.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "common/host/files.h"

namespace neutrond::cli {
namespace {

/// Up to this size, reading a model in vain costs too little to ask the daemon for its limit first.
constexpr int64_t kSmallModelBytes = 32 << 20;
constexpr int64_t kMaxReportBytes = 256 << 20;
/// No daemon takes a larger model.
constexpr int64_t kMaxProgramBytes = 1 << 30;
/// A pipe or a device shows that it is too large only once this much is in memory.
constexpr int64_t kMaxStreamedProgramBytes = 256 << 20;

/// Unset for a pipe or a device. 0 for what cannot be read, since read_file() says why.
std::optional<int64_t> known_size(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || S_ISDIR(status.st_mode)) return 0;
  return S_ISREG(status.st_mode) ? std::optional(status.st_size) : std::nullopt;
}

}  // namespace

CommandResult<client::Client> daemon_for(const Arguments& arguments) {
  // The last client to go shuts gRPC down, and the user would wait for that. main() runs no destructors.
  static const auto kDaemon = client::Client::create(arguments.connection);
  return kDaemon;
}

CommandResult<Bytes> read_model(const Arguments& arguments, const std::string& path) {
  const std::optional<int64_t> size = known_size(path);
  if (size && *size <= kSmallModelBytes) return read_file(path, kSmallModelBytes);

  ASSIGN_OR_RETURN(const client::Client daemon, daemon_for(arguments));
  ASSIGN_OR_RETURN(const v1::GetStatusResponse status, daemon.status());
  const auto limit =
      static_cast<int64_t>(std::min<uint64_t>(status.limits().max_upload_bytes(), kMaxProgramBytes));
  auto model = read_file(path, limit);
  if (!model && model.error().code == ErrorCode::limit_exceeded) {
    return fail(ErrorCode::limit_exceeded, "{}; the daemon's --max-upload sets the limit",
                model.error().message);
  }
  return model;
}

Result<Bytes> read_report_file(const std::string& path) { return read_file(path, kMaxReportBytes); }

CommandResult<Bytes> read_model_or_report(const Arguments& arguments, const std::string& path) {
  if (known_size(path).value_or(0) > kMaxReportBytes) return read_model(arguments, path);
  return read_report_file(path);
}

Result<Bytes> read_program(const std::string& path) {
  return read_file(path, known_size(path) ? kMaxProgramBytes : kMaxStreamedProgramBytes);
}

Result<std::optional<board::Profile>> read_board(const std::string& path) {
  if (path.empty()) return std::nullopt;
  if (std::error_code error; path == board::kModelRunner && !std::filesystem::is_regular_file(path, error))
    return board::model_runner_profile();
  ASSIGN_OR_RETURN(const Bytes text, read_file(path, 1 << 20));
  return board::parse_profile(text.view(), path);
}

}  // namespace neutrond::cli
