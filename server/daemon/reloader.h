#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/base/error.h"
#include "server/telemetry/metrics.h"

namespace neutrond::startup {

/// Loads groups of files again when they change. It looks at what each path leads to, so it sees a file that
/// is rewritten, one that is renamed into place, and the links that Kubernetes swaps. For one thread.
class Reloader {
 public:
  /// Reads the files and puts them to use, or fails and changes nothing.
  using Load = std::function<Result<>()>;

  explicit Reloader(telemetry::Metrics& metrics) : metrics_(metrics) {}

  /// Loads the group now. Empty paths are left out, and a group that has a pipe is never loaded again.
  Result<> watch(std::string name, std::vector<std::string> paths, Load load);
  /// Loads the groups that have changed, and have then stood still since the last call.
  void poll();
  void reload_all();

 private:
  struct Group {
    std::string name;
    std::vector<std::string> paths;
    Load load;
    std::string loaded;  // The files' stamp when they were last read,
    std::string seen;    // and at the last poll.
    std::string fault;
  };

  void reload(Group& group, std::string stamp, bool on_request);

  telemetry::Metrics& metrics_;
  std::vector<Group> groups_;
};

}  // namespace neutrond::startup
