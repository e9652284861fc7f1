#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "client/cli/syntax.h"
#include "client/cli/terminal.h"
#include "common/host/tuning.h"

namespace neutrond::cli {

CommandError::CommandError(const Error& error)
    : CommandError(error.code == ErrorCode::invalid_option ? ExitStatus::usage : ExitStatus::failed,
                   error.message) {}

CommandError::CommandError(const client::Failure& failure)
    : CommandError(ExitStatus::no_daemon, failure.message) {
  if (failure.kind == client::Failure::Kind::job) status = ExitStatus::failed;
  if (failure.kind == client::Failure::Kind::request) status = ExitStatus::usage;
  if (failure.details.code() == v1::FAILURE_CODE_INTERNAL) {
    message += fmt::format("\nThe daemon's log has it under the request id {}.", failure.request_id);
  }
}

namespace {

/// Otherwise a socket or an output would take such a stream's number, and with it what is printed. Printing
/// still fails.
void occupy_closed_streams() {
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(number, F_GETFD) < 0) open("/", O_RDONLY | O_CLOEXEC);
  }
}

}  // namespace
}  // namespace neutrond::cli

int main(int count, char** words) try {
  using namespace neutrond;
  // A failed write should end in a message. Unlike ignoring them, this does not reach the per-user daemon.
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, [](int) {});
  cli::occupy_closed_streams();
  client::silence_library_logs();
  skip_deadlock_detection();

  const auto result = cli::run_command_line(count, words);
  if (!result && !result.error().message.empty()) cli::print_error(result.error().message);
  // All output is unbuffered, so nothing is left to do but to tear gRPC down.
  std::quick_exit(static_cast<int>(result ? cli::ExitStatus::done : result.error().status));
} catch (const std::exception& exception) {
  std::fprintf(stderr, "neutronc: error: %s\n", exception.what());
  return 1;
}
