#include <malloc.h>

#include <cstdio>

#include "common/base/text.h"
#include "common/host/process.h"
#include "common/host/tuning.h"
#include "server/daemon/command_line.h"
#include "server/daemon/secrets.h"
#include "server/daemon/serve.h"
#include "server/jobs/compile/sdk_check.h"

namespace neutrond::startup {
namespace {

/// Keeps a few megabytes a core for the next job, and no more. Call it before any thread starts.
void tune_heap() {
  // A graph is many small blocks. Fast bins put off merging them until they have left the core's cache.
  mallopt(M_MXFAST, 0);
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 8 << 20);
  mallopt(M_TOP_PAD, 1 << 20);
  // Each arena keeps that much, which malloc_trim() does not take back. The default is eight for each core.
  mallopt(M_ARENA_MAX, usable_cores());
}

/// Returns whether every SDK passed.
Result<bool> check_sdks(const ToolchainSettings& settings) {
  if (settings.sdk_interpreters.empty())
    return fail(ErrorCode::invalid_option, "--check-sdk needs --sdk PYTHON");
  ASSIGN_OR_RETURN(const Toolchains toolchains, Toolchains::probe(settings));
  const auto print = [](const std::string& line) {
    fmt::print("{}\n", terminal_lines(line));
    std::fflush(stdout);
  };
  bool all_passed = true;
  for (const ToolchainInfo& info : toolchains.list()) {
    if (!info.for_board()) continue;
    ASSIGN_OR_RETURN(const Toolchain* toolchain, toolchains.select(info.name));
    ASSIGN_OR_RETURN(const bool passed, jobs::check_sdk(*toolchain, print));
    all_passed &= passed;
  }
  return all_passed;
}

Result<> sign_redis_entries(const Settings& settings) {
  if (settings.cache.redis.url.empty() || settings.redis_signing_key_file.empty())
    return fail(ErrorCode::invalid_option, "--sign-redis-entries needs --redis and --redis-signing-key");
  telemetry::Metrics unused("");
  Secrets secrets(settings, unused);
  RETURN_IF_ERROR(secrets.load());
  // With no directory, so that it can run beside a daemon with the same settings.
  ASSIGN_OR_RETURN(const auto cache, cache::Cache::open({.redis = secrets.redis()}));
  ASSIGN_OR_RETURN(const uint64_t entries, cache->sign_redis_entries());
  fmt::print("Signed {} {}.\n", entries, entries == 1 ? "entry" : "entries");
  return {};
}

Result<bool> run(int count, const char* const* words) {
  ASSIGN_OR_RETURN(const Command command, parse_command_line(count, words));
  switch (command.action) {
    case Command::Action::print: fmt::print("{}", command.text); return true;
    case Command::Action::check_sdk: return check_sdks(command.settings.toolchains);
    case Command::Action::sign_redis_entries:
      RETURN_IF_ERROR(sign_redis_entries(command.settings));
      return true;
    case Command::Action::serve: RETURN_IF_ERROR(serve(command.settings)); return true;
  }
  std::unreachable();
}

}  // namespace
}  // namespace neutrond::startup

int main(int count, char** words) try {
  using namespace neutrond;
  skip_deadlock_detection();
  startup::tune_heap();
  const auto succeeded = startup::run(count, words);
  if (succeeded) return *succeeded ? 0 : 1;
  fmt::print(stderr, "neutrond: {}\n", terminal_lines(succeeded.error().message));
  return succeeded.error().code == ErrorCode::invalid_option ? 2 : 1;
} catch (const std::exception& exception) {
  std::fprintf(stderr, "neutrond: %s\n", exception.what());
  return 1;
}
