#include "server/toolchain/process_tree.h"

#include <unistd.h>

#include <charconv>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <sstream>
#include <string>

namespace neutrond {
namespace {

struct ProcessEntry {
  ProcessState state;
  pid_t parent = 0;
  pid_t session = 0;
  bool ended = false;
};

/// The fields of /proc/ID/stat are listed in proc(5).
std::optional<ProcessEntry> read_process(const std::filesystem::path& folder) {
  ProcessEntry entry;
  const std::string id = folder.filename();
  if (std::from_chars(id.data(), id.data() + id.size(), entry.state.id).ec != std::errc())
    return std::nullopt;
  std::string line;
  std::getline(std::ifstream(folder / "stat"), line, '\0');
  // The command's name comes first, in parentheses, and may hold any character.
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  char status = 0;
  std::string skipped;
  int64_t pages = 0;
  fields >> status >> entry.parent >> skipped >> entry.session;
  for (int field = 7; field < 24; ++field) fields >> skipped;
  if (!(fields >> pages)) return std::nullopt;
  entry.state.resident_bytes = pages * sysconf(_SC_PAGESIZE);
  entry.ended = status == 'Z';
  return entry;
}

}  // namespace

std::vector<ProcessState> processes_of(pid_t leader) {
  std::vector<ProcessEntry> members;
  std::multimap<pid_t, ProcessEntry> others_by_parent;
  std::error_code error;
  for (std::filesystem::directory_iterator folder("/proc", error), end; !error && folder != end;
       folder.increment(error)) {
    const std::optional<ProcessEntry> entry = read_process(folder->path());
    if (!entry) continue;
    if (entry->session == leader) {
      members.push_back(*entry);
    } else {
      others_by_parent.emplace(entry->parent, *entry);
    }
  }
  std::vector<ProcessState> living;
  for (size_t i = 0; i < members.size(); ++i) {
    if (!members[i].ended) living.push_back(members[i].state);
    while (auto child = others_by_parent.extract(members[i].state.id)) members.push_back(child.mapped());
  }
  return living;
}

}  // namespace neutrond
