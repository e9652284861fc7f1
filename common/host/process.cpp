#include "common/host/process.h"

#include <sched.h>
#include <spawn.h>

#include <algorithm>
#include <boost/algorithm/string/split.hpp>
#include <boost/system/error_code.hpp>
#include <condition_variable>
#include <csignal>

// It needs error_code.hpp first.
#define BOOST_PROCESS_USE_STD_FS
#include <boost/process/search_path.hpp>

#include "common/host/files.h"

namespace neutrond {
namespace {

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

}  // namespace

std::string environment_value(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

std::vector<std::string> environment_list(const std::string& name) {
  std::vector<std::string> items;
  boost::split(items, environment_value(name), [](char c) { return c == ':'; });
  std::erase(items, "");
  return items;
}

std::optional<std::string> find_program(const std::string& name) {
  std::vector<std::filesystem::path> folders;
  for (const std::string& folder :
       name.contains('/') ? std::vector<std::string>{""} : environment_list("PATH"))
    folders.emplace_back(expand_home(folder));
  const std::filesystem::path found = boost::process::search_path(name, folders);
  return found.empty() ? std::nullopt : std::optional(absolute_path(found.string()));
}

/// posix_spawn, unlike fork, neither copies the daemon's page tables nor runs gRPC's fork handlers.
Result<pid_t> spawn_in_session(std::vector<std::string> words, std::vector<std::string> environment,
                               const std::string& folder, int input, int output) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawn_file_actions_addchdir_np(&files, folder.c_str());

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t child = 0;
  const int error = posix_spawn(&child, words[0].c_str(), &files, &attributes, c_strings(words).data(),
                                c_strings(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error == 0) return child;
  return fail(ErrorCode::toolchain_unavailable, "cannot run {}: {}", words[0],
              std::generic_category().message(error));
}

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

bool sleep_unless_stopped(std::chrono::nanoseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, time, [&] { return stop.stop_requested(); });
}

}  // namespace neutrond
