#include "client/cpp/user_daemon.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <thread>
#include <vector>

#include "common/base/text.h"
#include "common/host/build_id.h"
#include "common/host/process.h"

namespace neutrond::client {
namespace {

namespace fs = std::filesystem;

/// The daemon's variables that it does not inherit: these would open it to others, or close it to us.
constexpr std::array<std::string_view, 8> kServerVariables{
    "NEUTROND_CONFIG",  "NEUTROND_LISTEN",        "NEUTROND_HTTP",   "NEUTROND_TLS_CERT",
    "NEUTROND_TLS_KEY", "NEUTROND_TLS_CLIENT_CA", "NEUTROND_TOKENS", "NEUTROND_INSECURE"};
/// A client's own, which are no reason for another daemon. A job's TMPDIR may vanish with the job.
constexpr std::array<std::string_view, 12> kClientVariables{"NEUTROND_SERVER",
                                                            "NEUTROND_TOKEN",
                                                            "NEUTROND_TOKEN_FILE",
                                                            "NEUTROND_SERVER_CA",
                                                            "NEUTROND_CLIENT_CERT",
                                                            "NEUTROND_CLIENT_KEY",
                                                            "NEUTROND_INSECURE_TOKEN",
                                                            "NEUTROND_BIN_DIR",
                                                            "TMPDIR",
                                                            "TMP",
                                                            "TEMP",
                                                            "TEMPDIR"};

Result<std::string> find_daemon() {
  if (const std::string folder = environment_value("NEUTROND_BIN_DIR"); !folder.empty()) {
    if (auto found = find_program(expand_home(folder) + "/neutrond")) return *found;
    return fail(ErrorCode::internal, "NEUTROND_BIN_DIR is {}, which has no neutrond", folder);
  }
  std::error_code ignored;
  for (const fs::path& name :
       {fs::read_symlink("/proc/self/exe", ignored).parent_path() / "neutrond", fs::path("neutrond")}) {
    if (auto found = find_program(name)) return *found;
  }
  return fail(
      ErrorCode::internal,
      "neutrond is neither beside this program nor in PATH; install it, or name a server with --server");
}

Result<std::string> private_folder() {
  const std::string runtime = environment_value("XDG_RUNTIME_DIR");
  // `su` leaves another user's folder in the variable, and a socket's path must be short.
  const bool usable = runtime.starts_with('/') && runtime.size() <= 64 && access(runtime.c_str(), W_OK) == 0;
  std::string folder = fmt::format("{}/neutrond-{}", usable ? runtime : "/tmp", geteuid());
  struct stat status{};
  if ((mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) || lstat(folder.c_str(), &status) != 0) {
    return fail(ErrorCode::internal, "cannot make {}: {}", folder, system_error_text());
  }
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 077) != 0) {
    return fail(ErrorCode::internal,
                "{} must be a folder that only you can enter; remove it, or set XDG_RUNTIME_DIR", folder);
  }
  return folder;
}

std::string cache_folder() {
  if (const std::string named = environment_value("NEUTROND_CACHE_DIR"); !named.empty())
    return absolute_path(named);
  if (const std::string xdg = environment_value("XDG_CACHE_HOME"); xdg.starts_with('/'))
    return xdg + "/neutrond/results";
  const std::string home = environment_value("HOME");
  return home.empty() ? "" : home + "/.cache/neutrond/results";
}

/// Changes when pip replaces the SDK in the interpreter's environment. A daemon that still knew the old one
/// would answer with the old one's microcode.
std::string sdk_installation(const fs::path& python) {
  std::string stamp;
  std::error_code ignored;
  for (const auto& library : fs::directory_iterator(python.parent_path().parent_path() / "lib", ignored)) {
    for (const auto& package : fs::directory_iterator(library.path() / "site-packages", ignored)) {
      if (!package.path().filename().string().starts_with("eiq_neutron_sdk-")) continue;
      const auto written = fs::last_write_time(package.path() / "RECORD", ignored);
      stamp += fmt::format("{} {}\n", package.path().string(), written.time_since_epoch().count());
    }
  }
  return stamp;
}

/// A daemon inherits these and may be unable to raise them, so it serves only clients that have the same.
std::string resource_limits() {
  std::string text;
  for (const auto resource :
       {RLIMIT_AS, RLIMIT_CPU, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_NOFILE, RLIMIT_NPROC, RLIMIT_STACK}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    // The daemon raises this one to its hard limit, as Node does.
    if (resource == RLIMIT_NOFILE) limit.rlim_cur = limit.rlim_max;
    text += fmt::format("{} {}\n", limit.rlim_cur, limit.rlim_max);
  }
  return text;
}

std::string short_hash(const std::string& text, size_t digits) {
  return fmt::format("{:016x}", std::hash<std::string>()(text)).substr(0, digits);
}

/// All that starts the per-user daemon. Its paths are absolute, because it serves every working directory.
struct Launch {
  std::string family;  // How the stems begin of the daemons that differ only in their resource limits.
  std::string stem;    // Of its socket, lock and log.
  std::vector<std::string> words;
  std::vector<std::string> environment;

  Address address() const { return {.socket_path = stem + ".sock"}; }
};

Result<Launch> plan_launch() {
  ASSIGN_OR_RETURN(const std::string program, find_daemon());
  Launch launch{.words = {program, "--share-cache-dir", "--cache-dir", cache_folder()}};
  const auto add = [&](const char* flag, const std::string& value) {
    launch.words.insert(launch.words.end(), {flag, value});
  };
  std::string installations;
  for (const std::string& name : environment_list("NEUTROND_SDK")) {
    const std::string python = name.contains('/') ? absolute_path(name) : find_program(name).value_or(name);
    add("--sdk", python);
    installations += sdk_installation(python);
  }
  if (const std::string work = environment_value("NEUTROND_WORK_DIR"); !work.empty())
    add("--work-dir", absolute_path(work));
  if (environment_value("NEUTROND_IDLE_EXIT").empty()) add("--idle-exit", "10m");

  std::vector<std::string> identity(launch.words.begin() + 1, launch.words.end());
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name = std::string_view(*entry).substr(0, std::string_view(*entry).find('='));
    if (std::ranges::count(kServerVariables, name) + std::ranges::count(kClientVariables, name) > 0) continue;
    launch.environment.emplace_back(*entry);
    const bool in_words =
        name == "NEUTROND_SDK" || name == "NEUTROND_CACHE_DIR" || name == "NEUTROND_WORK_DIR";
    if ((name.starts_with("NEUTROND_") && !in_words) || name == "PYTHONUSERBASE")
      identity.emplace_back(*entry);
  }
  std::ranges::sort(identity);
  ASSIGN_OR_RETURN(std::string joined, read_build_id(program));
  joined += installations;
  for (const std::string& part : identity) joined += '\0' + part;

  ASSIGN_OR_RETURN(const std::string folder, private_folder());
  launch.family = fmt::format("{}/{}", folder, short_hash(joined, 10));
  launch.stem = launch.family + short_hash(resource_limits(), 6);
  // A sandbox may offer no /tmp.
  if (access("/tmp", W_OK) != 0) launch.environment.push_back("TMPDIR=" + folder);
  add("--listen", launch.address().text());
  return launch;
}

/// Returns whether a daemon listened there.
Result<bool> stop_daemon_at(const std::string& socket_path) {
  const Descriptor connection = connect_to_socket(socket_path);
  if (!connection) return false;
  const std::optional<ucred> peer = peer_of(connection.get());
  if (!peer || peer->pid <= 0 || kill(peer->pid, SIGTERM) != 0)
    return fail(ErrorCode::internal, "cannot signal the daemon at unix:{}", socket_path);
  kill(peer->pid, SIGCONT);  // A suspended daemon would never end.
  while (connect_to_socket(socket_path)) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  return true;
}

}  // namespace

Result<Address> start_user_daemon() {
  ASSIGN_OR_RETURN(const Launch launch, plan_launch());
  Address address = launch.address();
  if (connect_to_socket(address.socket_path)) return address;

  const Descriptor lock(open((launch.stem + ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock || flock(lock.get(), LOCK_EX) != 0) {
    return fail(ErrorCode::internal, "cannot lock {}.lock: {}", launch.stem, system_error_text());
  }
  if (connect_to_socket(address.socket_path)) return address;

  const std::string log = launch.stem + ".log";
  const Descriptor input(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const Descriptor output(open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!output) return fail(ErrorCode::internal, "cannot write {}: {}", log, system_error_text());
  ASSIGN_OR_RETURN(const pid_t process,
                   spawn_in_session(launch.words, launch.environment, "/", input.get(), output.get()));
  // Each step of the daemon's start has a time limit of its own.
  for (int waited = 0; !connect_to_socket(address.socket_path); ++waited) {
    if (waitpid(process, nullptr, WNOHANG) != 0) {
      return fail(ErrorCode::internal, "the per-user daemon could not start:\n{}",
                  trimmed_text(read_file(log, 1 << 20).value_or(Bytes()).view()));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(waited < 100 ? 1 : 20));
  }
  std::thread([process] { waitpid(process, nullptr, 0); }).detach();  // Leaves no zombie.
  return address;
}

Result<bool> stop_user_daemon() {
  ASSIGN_OR_RETURN(const Launch launch, plan_launch());
  bool any_ran = false;
  std::error_code ignored;
  for (const fs::path& path : fs::directory_iterator(fs::path(launch.family).parent_path(), ignored)) {
    if (!path.string().starts_with(launch.family) || path.extension() != ".sock") continue;
    ASSIGN_OR_RETURN(const bool ran, stop_daemon_at(path));
    any_ran |= ran;
  }
  return any_ran;
}

}  // namespace neutrond::client
