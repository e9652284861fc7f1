#include "server/toolchain/supervisor.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <csignal>
#include <cstring>
#include <thread>

#include "common/base/quantities.h"
#include "common/host/process.h"
#include "server/toolchain/process_tree.h"

namespace neutrond {
namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;
using PipeEnd = asio::posix::stream_descriptor;

// A converter that fills memory at 2 GB/s overshoots its limit by 200 MB between two looks.
constexpr auto kWatchInterval = 100ms;
// Once the log has closed, the exit is only moments away.
constexpr auto kExitInterval = 2ms;
constexpr auto kGracePeriod = 2s;
constexpr size_t kLogTailBytes = 1 << 20;

void open_pipe(PipeEnd& reader, PipeEnd& writer) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw boost::system::system_error(errno, boost::system::system_category());
  reader.assign(ends[0]);
  writer.assign(ends[1]);
}

class Supervisor {
 public:
  Supervisor(const RunDirectory& directory, const ConverterLimits& limits, const std::stop_token& stop)
      : directory_(directory), limits_(limits), stop_(stop), input_bytes_(directory.bytes()) {}
  Supervisor(const Supervisor&) = delete;
  ~Supervisor() { end_processes(); }

  Result<ProcessResult> run(const Command& command) {
    keep_whole_log_ = command.keep_whole_log;
    RETURN_IF_ERROR(start(command));
    read_log();
    watch();
    io_.run();
    const int status = end_processes();
    if (stop_.stop_requested()) return fail(ErrorCode::cancelled, "the conversion was cancelled");
    drain_log();
    if (!result_.fault) result_.fault = output_fault();
    if (!result_.fault) result_.fault = exit_fault(status);
    return std::move(result_);
  }

 private:
  Result<> start(const Command& command) {
    PipeEnd input(io_);
    PipeEnd output(io_);
    open_pipe(input, lifeline_);
    open_pipe(log_, output);
    ASSIGN_OR_RETURN(leader_, spawn_in_session(command.words, command.environment, directory_.path(),
                                               input.native_handle(), output.native_handle()));
    deadline_ = std::chrono::steady_clock::now() + limits_.timeout;
    return {};
  }

  void read_log() {
    log_.async_read_some(asio::buffer(chunk_), [this](boost::system::error_code error, size_t size) {
      keep_log(size);
      if (error) {
        log_closed_ = true;
        timer_.cancel();
      } else if (!done_) {
        read_log();
      }
    });
  }

  void drain_log() {
    boost::system::error_code error;
    log_.non_blocking(true);
    while (!error && log_bytes_ <= limits_.output_bytes)
      keep_log(log_.read_some(asio::buffer(chunk_), error));
  }

  void keep_log(size_t size) {
    log_bytes_ += static_cast<int64_t>(size);
    if (log_bytes_ <= limits_.output_bytes) result_.log.append(chunk_.data(), size);
    if (!keep_whole_log_ && result_.log.size() > 2 * kLogTailBytes) result_.log.erase(0, kLogTailBytes);
  }

  void watch() {
    timer_.expires_after(log_closed_ && quick_looks_-- > 0 ? kExitInterval : kWatchInterval);
    timer_.async_wait([this](boost::system::error_code) {
      const bool stopping = !lifeline_.is_open();
      done_ = has_exited() || (stopping && std::chrono::steady_clock::now() > deadline_);
      if (done_) {
        log_.cancel();
        return;
      }
      if (!stopping) enforce_limits();
      watch();
    });
  }

  void enforce_limits() {
    result_.fault = broken_limit();
    if (!result_.fault && !stop_.stop_requested()) return;
    lifeline_.close();
    deadline_ = std::chrono::steady_clock::now() + kGracePeriod;
  }

  std::optional<std::string> broken_limit() const {
    if (std::chrono::steady_clock::now() > deadline_) {
      return fmt::format("timed out after {:g} s", std::chrono::duration<double>(limits_.timeout).count());
    }
    int64_t resident = 0;
    for (const ProcessState& process : processes_of(leader_)) resident += process.resident_bytes;
    if (resident > limits_.memory_bytes)
      return "exceeded its memory limit of " + size_text(limits_.memory_bytes);
    return output_fault();
  }

  std::optional<std::string> output_fault() const {
    if (log_bytes_ + directory_.bytes() - input_bytes_ <= limits_.output_bytes) return std::nullopt;
    return "exceeded its output limit of " + size_text(limits_.output_bytes);
  }

  static std::optional<std::string> exit_fault(int status) {
    if (WIFSIGNALED(status)) {
      const char* name = sigabbrev_np(WTERMSIG(status));
      return fmt::format("crashed with signal {} (SIG{})", WTERMSIG(status), name == nullptr ? "RT" : name);
    }
    if (WEXITSTATUS(status) != 0) return fmt::format("exited with status {}", WEXITSTATUS(status));
    return std::nullopt;
  }

  bool has_exited() const {
    siginfo_t info{};
    return waitid(P_PID, leader_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
  }

  /// Kills whatever the command has not ended itself, and returns the leader's wait status.
  int end_processes() {
    if (leader_ == 0) return 0;
    const auto give_up =
        std::chrono::steady_clock::now() + kGracePeriod;  // A process stuck in the kernel dies later.
    for (auto left = processes_of(leader_); !left.empty() && std::chrono::steady_clock::now() < give_up;
         left = processes_of(leader_)) {
      for (const ProcessState& process : left) kill(process.id, SIGKILL);
      std::this_thread::sleep_for(kExitInterval);
    }
    if (!has_exited()) kill(-leader_, SIGKILL);
    int status = 0;
    while (waitpid(leader_, &status, 0) < 0 && errno == EINTR) {
    }
    leader_ = 0;
    return status;
  }

  const RunDirectory& directory_;
  const ConverterLimits& limits_;
  const std::stop_token& stop_;
  const int64_t input_bytes_;

  asio::io_context io_{1};
  asio::steady_timer timer_{io_};
  PipeEnd lifeline_{io_};
  PipeEnd log_{io_};
  pid_t leader_ = 0;
  std::chrono::steady_clock::time_point
      deadline_;  // Of the run, and once the lifeline is closed, of the grace period.

  std::array<char, 65536> chunk_{};
  int64_t log_bytes_ = 0;
  bool keep_whole_log_ = false;
  bool log_closed_ = false;
  int quick_looks_ = kWatchInterval / kExitInterval;
  bool done_ = false;
  ProcessResult result_;
};

}  // namespace

Result<ProcessResult> supervise(const Command& command, const RunDirectory& directory,
                                const ConverterLimits& limits, const std::stop_token& stop) {
  try {
    return Supervisor(directory, limits, stop).run(command);
  } catch (const boost::system::system_error& error) {
    return fail(ErrorCode::busy, "cannot start the converter: {}", error.code().message());
  }
}

}  // namespace neutrond
