#include "server/toolchain/neutron.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "common/base/text.h"
#include "common/formats/payload/facts.h"
#include "common/host/process.h"
#include "server/toolchain/supervisor.h"
#include "toolchain_scripts.h"

namespace neutrond {
namespace {

// A short limit on conversions must not keep a cold SDK from loading at start.
constexpr std::chrono::milliseconds kLeastProbeTime = std::chrono::seconds(60);

constexpr std::string_view kProfilingFlag = "--use-profiling";

using NamedFiles = std::vector<std::pair<std::string, std::string_view>>;

struct WorkerResult {
  ProcessResult process;
  std::string identity;  // "VERSION DIGEST"; empty if the worker did not get that far.
  std::string output;
  std::string kernel_selection;
};

/// Runs worker.py under one interpreter.
struct Worker {
  std::filesystem::path interpreter;
  std::string user_packages;  // Where `pip install --user` puts them, since a run has its own HOME.
  std::string work_directory;
  ConverterLimits limits;

  Result<WorkerResult> run(const std::vector<std::string>& arguments, NamedFiles files,
                           const std::stop_token& stop) const {
    ASSIGN_OR_RETURN(const RunDirectory directory, RunDirectory::create(work_directory));
    files.insert(files.end(), {{"warden.py", kWardenScript}, {"worker.py", kWorkerScript}});
    for (const auto& [name, contents] : files) RETURN_IF_ERROR(directory.write(name, contents));

    Command command{.words = {interpreter, "warden.py", std::to_string(limits.output_bytes), "--identity",
                              "identity", "--output", "output"},
                    .environment = environment(directory.path()),
                    .keep_whole_log = std::ranges::count(arguments, kProfilingFlag) > 0};
    command.words.insert(command.words.end(), arguments.begin(), arguments.end());
    WorkerResult result;
    ASSIGN_OR_RETURN(result.process, supervise(command, directory, limits, stop));
    if (result.process.fault) return result;

    std::optional<std::string> output = directory.read("output");
    if (!output) result.process.fault = "exited without a result";
    result.output = std::move(output).value_or("");
    result.identity = directory.read("identity").value_or("");
    result.kernel_selection = directory.read("_kernel_selection.c").value_or("");
    return result;
  }

  std::vector<std::string> environment(const std::string& directory) const {
    return {"PATH=" + interpreter.parent_path().string() + ":/usr/local/bin:/usr/bin:/bin",
            "HOME=" + directory,
            "TMPDIR=" + directory,
            "LC_ALL=C.UTF-8",
            "PYTHONUSERBASE=" + user_packages,
            "PYTHONHASHSEED=0",
            "PYTHONDONTWRITEBYTECODE=1",
            "PYTHONUNBUFFERED=1"};  // For C's streams too, so that a crash loses none of the log.
  }
};

class NeutronToolchain final : public Toolchain {
 public:
  NeutronToolchain(ToolchainInfo info, Worker worker, std::shared_ptr<RunSlots> slots)
      : info_(std::move(info)), worker_(std::move(worker)), slots_(std::move(slots)) {}

  const ToolchainInfo& info() const override { return info_; }
  int parallelism() const override { return slots_->count(); }

  Result<Conversion> convert(const Bytes& litert_model, const std::string& target,
                             const ConverterOptions& options, const std::string& account,
                             std::stop_token stop) const override {
    const std::string name = "model.tflite";
    ASSIGN_OR_RETURN(WorkerResult result, run(convert_arguments(name, target, options),
                                              {{name, litert_model.view()}}, account, stop));
    return Conversion{.model = Bytes(std::move(result.output)),
                      .kernel_selection = std::move(result.kernel_selection),
                      .log = std::move(result.process.log),
                      .fault = std::move(result.process.fault)};
  }

  Result<std::string> merge_kernel_selections(std::span<const std::string> files, const std::string& account,
                                              std::stop_token stop) const override {
    std::vector<std::string> arguments{"merge"};
    NamedFiles inputs;
    for (const std::string& contents : files) {
      arguments.push_back(fmt::format("_kernel_selection_{}.c", inputs.size()));
      inputs.emplace_back(arguments.back(), contents);
    }
    ASSIGN_OR_RETURN(WorkerResult result, run(arguments, std::move(inputs), account, stop));
    if (result.process.fault || result.output.empty()) {
      return fail(ErrorCode::toolchain_failed, "{} {} while merging the kernel selections.{}", info_.name,
                  result.process.fault.value_or("wrote an empty file"), log_excerpt(result.process.log));
    }
    return std::move(result.output);
  }

 private:
  Result<WorkerResult> run(const std::vector<std::string>& arguments, NamedFiles files,
                           const std::string& account, const std::stop_token& stop) const {
    const RunSlots::Slot slot = slots_->take(account, stop);
    if (!slot) return fail(ErrorCode::cancelled, "the conversion was cancelled");
    ASSIGN_OR_RETURN(WorkerResult result, worker_.run(arguments, std::move(files), stop));
    // Otherwise another SDK's microcode would be cached, and flashed, under this one's name.
    if (!result.process.fault && result.identity != info_.identity) {
      return fail(ErrorCode::toolchain_unavailable,
                  "the SDK behind {} has been replaced since neutrond started. Restart neutrond", info_.name);
    }
    return result;
  }

  ToolchainInfo info_;
  Worker worker_;
  std::shared_ptr<RunSlots> slots_;
};

Result<ToolchainInfo> probe_sdk(Worker worker) {
  worker.limits.timeout = std::max(worker.limits.timeout, kLeastProbeTime);
  ASSIGN_OR_RETURN(const WorkerResult result, worker.run({"probe"}, {}, {}));
  if (result.process.fault) {
    return fail(ErrorCode::toolchain_unavailable, "the probe {}.{}", *result.process.fault,
                log_excerpt(result.process.log));
  }
  ToolchainInfo info{.version = terminal_line(result.identity.substr(0, result.identity.find(' '))),
                     .identity = result.identity,
                     .backend = std::string(kNeutronBackend)};
  info.name = "neutron@" + info.version;
  info.sdk = Version::parse(info.version);
  if (!info.sdk)
    return fail(ErrorCode::toolchain_unavailable, "its version, '{}', is not X.Y.Z", info.version);
  RETURN_IF_ERROR(find_target(Options().target, info.sdk));

  std::istringstream targets(result.output);
  for (std::string target; std::getline(targets, target);) {
    if (find_target(target, info.sdk)) info.targets.push_back(target);
  }
  if (info.targets.empty()) {
    return fail(ErrorCode::toolchain_unavailable, "version {} does not have the target {}", info.version,
                Options().target);
  }
  return info;
}

}  // namespace

Result<std::unique_ptr<Toolchain>> make_neutron_toolchain(const std::string& interpreter,
                                                          const ToolchainSettings& settings,
                                                          std::shared_ptr<RunSlots> slots) {
  const auto program = find_program(interpreter);
  if (!program) {
    return fail(
        ErrorCode::toolchain_unavailable,
        "there is no such program. Name the Python interpreter in which eiq-neutron-sdk is installed, such "
        "as VENV/bin/python");
  }
  Worker worker{*program, environment_value("PYTHONUSERBASE"), settings.work_directory, settings.limits};
  if (worker.user_packages.empty()) worker.user_packages = environment_value("HOME") + "/.local";
  ASSIGN_OR_RETURN(ToolchainInfo info, probe_sdk(worker));
  return std::make_unique<NeutronToolchain>(std::move(info), std::move(worker), std::move(slots));
}

std::string_view worker_script() { return kWorkerScript; }

std::vector<std::string> convert_arguments(const std::string& model, const std::string& target,
                                           const ConverterOptions& options) {
  std::vector<std::string> words{"convert", model, "--target=" + target};
  if (options.fetch_constants_to_sram) words.emplace_back("--fetch-constants-to-sram");
  if (options.dump_kernel_selection_code) words.emplace_back("--dump-kernel-selection-code");
  if (options.use_profiling) words.emplace_back(kProfilingFlag);
  return words;
}

std::string log_excerpt(std::string_view log) {
  constexpr size_t kMaxBytes = 1500;
  constexpr size_t kMaxLines = 8;
  std::string tail(log.substr(log.size() - std::min(log.size(), kMaxBytes)));
  std::ranges::replace(tail, '\r', '\n');  // Progress bars redraw their line.
  std::ranges::replace(tail, '\t', ' ');
  std::vector<std::string> lines;
  std::istringstream stream(tail);
  for (std::string line; std::getline(stream, line);) {
    if (!line.empty()) lines.push_back(terminal_line(line));
  }
  if (lines.empty()) return {};
  const auto last = std::span(lines).last(std::min(lines.size(), kMaxLines));
  return fmt::format(" Its log ends:\n  | {}", fmt::join(last, "\n  | "));
}

}  // namespace neutrond
