#include "server/daemon/reloader.h"

#include <sys/stat.h>

#include <algorithm>

#include "server/telemetry/log.h"

namespace neutrond::startup {
namespace {

/// Differs whenever the files may.
std::string stamp_of(const std::vector<std::string>& paths) {
  std::string stamp;
  for (const std::string& path : paths) {
    struct stat status{};
    stat(path.c_str(), &status);
    stamp += fmt::format("{} {} {} {} {}\n", status.st_dev, status.st_ino, status.st_size,
                         status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  }
  return stamp;
}

bool can_be_read_only_once(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

}  // namespace

Result<> Reloader::watch(std::string name, std::vector<std::string> paths, Load load) {
  std::erase(paths, "");
  const std::string stamp = stamp_of(paths);
  RETURN_IF_ERROR(load());
  if (paths.empty() || std::ranges::any_of(paths, can_be_read_only_once)) return {};
  metrics_.files_loaded(name, true);
  groups_.push_back({std::move(name), std::move(paths), std::move(load), stamp, stamp});
  return {};
}

void Reloader::poll() {
  for (Group& group : groups_) {
    std::string stamp = stamp_of(group.paths);
    // Half of a tokens file can be a valid one, and a key may follow its certificate.
    if (std::exchange(group.seen, stamp) != stamp) continue;
    // A fault can end with no change to the files, as when a certificate becomes valid.
    if (stamp != group.loaded || !group.fault.empty()) reload(group, std::move(stamp), false);
  }
}

void Reloader::reload_all() {
  for (Group& group : groups_) reload(group, stamp_of(group.paths), true);
}

void Reloader::reload(Group& group, std::string stamp, bool on_request) {
  using telemetry::Severity;
  const Result<> loaded = std::ranges::any_of(group.paths, can_be_read_only_once)
                              ? fail(ErrorCode::invalid_option, "a file has become a pipe or a device")
                              : group.load();
  const std::string fault = loaded ? "" : loaded.error().message;
  const bool is_news = on_request || stamp != group.loaded || fault != group.fault;
  group.loaded = std::move(stamp);
  group.fault = fault;
  if (!is_news) return;
  metrics_.files_loaded(group.name, loaded.has_value());
  telemetry::log(
      loaded ? Severity::info : Severity::error, loaded ? "reloaded" : "reload_failed",
      {{"files", group.name}, {"message", loaded ? "" : fault + "; the old settings stay in use"}});
}

}  // namespace neutrond::startup
