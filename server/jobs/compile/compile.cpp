#include "server/jobs/compile/compile.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/base/text.h"
#include "server/jobs/compile/diagnosis.h"
#include "server/toolchain/neutron.h"
#include "server/toolchain/toolchains.h"

namespace neutrond::jobs {
namespace {

/// A plan around one refusal can meet the next, as when a node's activation is left to stand alone.
constexpr int kMaxPlans = 16;

/// "a, b, c and 4 more"
std::string brief_list(const std::vector<std::string>& names) {
  constexpr size_t kShown = 6;
  const auto shown = std::span(names).first(std::min(names.size(), kShown));
  const std::string text = terminal_line(fmt::format("{}", fmt::join(shown, ", ")));
  return names.size() > kShown ? fmt::format("{} and {} more", text, names.size() - kShown) : text;
}

/// What the converter left unconverted in one round.
struct Refusals {
  std::vector<RefusedNode> nodes;
  /// Set if all that it left are the transposes between NCHW and NHWC, which stand for no node.
  bool only_layout = true;
  std::optional<Incident> first;
};

class CompileJob {
 public:
  CompileJob(const Program& program, Options options, const FailurePolicy& policy,
             const CompileContext& context)
      : program_(program), options_(std::move(options)), policy_(policy), context_(context) {}

  std::expected<Compiled, CompileFailure> run() && {
    Result<Compiled> compiled = plan_and_convert();
    if (compiled) return *std::move(compiled);
    CompileFailure failure{.error = std::move(compiled).error(), .exclusions = std::move(exclusions_)};
    if (policy_.bundle && incident_ && failure.error.code == ErrorCode::toolchain_failed) {
      failure.bundle = reproduction_bundle(*incident_, toolchain(), options_);
    }
    return std::unexpected(std::move(failure));
  }

 private:
  const ToolchainInfo& toolchain() const { return context_.toolchain.info(); }

  template <typename Work>
  std::invoke_result_t<Work> stage(std::string_view name, size_t steps, Work work) const {
    if (context_.stop.stop_requested()) return fail(ErrorCode::cancelled, "the compile was cancelled");
    const CompileObserver& observer = context_.observer;
    if (observer.progress) observer.progress(name, 0, static_cast<int>(steps));
    const auto start = std::chrono::steady_clock::now();
    auto result = work();
    if (observer.stage_ended) observer.stage_ended(name, std::chrono::steady_clock::now() - start);
    return result;
  }

  Result<Compiled> plan_and_convert() {
    ASSIGN_OR_RETURN(options_, options_for(toolchain(), options_));
    for (int plans = 0; plans < kMaxPlans; ++plans) {
      ASSIGN_OR_RETURN(Plan current, stage("plan", 0, [&] { return plan(program_, options_, bans_); }));
      const size_t partitions = current.litert_models.size();
      if (partitions == 0 && incident_) {
        return fail(
            ErrorCode::toolchain_failed,
            "the converter of {} took nothing of this model: it refused {}. Check the SDK with neutrond "
            "--check-sdk.{}",
            toolchain().name, names_of(bans_), log_excerpt(incident_->log));
      }
      ASSIGN_OR_RETURN(Round round,
                       stage("convert", partitions, [&] { return converter_.convert_all(current); }));
      if (round.fault) return explain(current, *round.fault);
      Refusals refusals = refusals_in(current, round);
      if (!refusals.first) return finish(std::move(current), std::move(round));
      RETURN_IF_ERROR(recover(std::move(refusals)));
    }
    return fail(
        ErrorCode::toolchain_failed,
        "the converter of {} still left operators unconverted after {} plans. It refused {}; exclude their "
        "operators to keep them all on the CPU",
        toolchain().name, kMaxPlans, names_of(bans_));
  }

  Refusals refusals_in(const Plan& current, const Round& round) const {
    std::set<std::pair<std::string, std::string>> permutes;
    for (const NodeReport& node : current.report.nodes) {
      if (node.op.contains("permute") || node.op.contains("transpose"))
        permutes.emplace(node.method, node.name);
    }
    Refusals refusals;
    std::set<std::pair<std::string, std::string>> seen;
    for (size_t i = 0; i < round.attempts.size(); ++i) {
      const auto* setback = std::get_if<Setback>(&round.attempts[i]);
      if (setback == nullptr) continue;
      if (!refusals.first) refusals.first = Incident{current.litert_models[i], setback->what, setback->log};
      const PartitionReport& partition = current.report.partitions[i];
      for (const int index : setback->refused) {
        const LiteRtOperator& op = partition.operators.at(index);
        for (const std::string& node : op.nodes) {
          refusals.only_layout &= op.name == "TRANSPOSE" && !permutes.contains({partition.method, node});
          if (!seen.emplace(partition.method, node).second) continue;
          refusals.nodes.push_back(
              {partition.method, node, fmt::format("{} left its {} unconverted", toolchain().name, op.name)});
        }
      }
    }
    return refusals;
  }

  Result<> recover(Refusals refusals) {
    incident_ = std::move(refusals.first);
    if (policy_.strict) {
      const RefusedNode& first = refusals.nodes.at(0);
      auto refused =
          fail(ErrorCode::toolchain_failed,
               "the converter refused {}: {}. Exclude what it refused, or compile without --strict to have "
               "it moved to the CPU",
               names_of(refusals.nodes), first.why);
      refused.error().node = first.node;
      return refused;
    }
    // Moving the nodes beside such a transpose would only move the transpose to their neighbours.
    if (refusals.only_layout && options_.layout_conversion == LayoutConversion::npu) {
      options_.layout_conversion = LayoutConversion::cpu;
      warnings_.push_back(
          fmt::format("{} refused a change of layout, so the CPU transposes the NPU's inputs and outputs",
                      toolchain().name));
    } else {
      bans_.insert(bans_.end(), refusals.nodes.begin(), refusals.nodes.end());
    }
    return {};
  }

  std::unexpected<Error> explain(const Plan& current, const Fault& fault) {
    const Setback& setback = fault.setback;
    incident_ = Incident{current.litert_models[fault.partition], setback.what, setback.log};
    std::vector<std::string> nodes;
    for (const NodeReport* node : nodes_in(current.report, fault.partition)) {
      nodes.push_back(exclusion_for(program_, node->method, node->name));
    }
    auto failed =
        fail(ErrorCode::toolchain_failed, "on partition {} ({}), the converter of {} {}.{}\n",
             fault.partition, brief_list(nodes), toolchain().name, setback.what, log_excerpt(setback.log));
    Error& error = failed.error();
    if (!policy_.diagnose) {
      error.message += "Compile with --diagnose to find the node at fault.";
      return failed;
    }
    Result<Diagnosis> diagnosis = stage("diagnose", kMaxDiagnosisRuns, [&] {
      return diagnose(program_, options_, bans_, current, fault.partition, converter_, context_);
    });
    if (!diagnosis) {
      if (diagnosis.error().code == ErrorCode::cancelled) return std::unexpected(diagnosis.error());
      error.message += "The diagnosis failed: " + diagnosis.error().message;
      return failed;
    }
    error.message += diagnosis->finding;
    exclusions_ = std::move(diagnosis->exclusions);
    if (!exclusions_.empty()) error.node = exclusions_.front();
    if (diagnosis->smallest) incident_ = std::move(diagnosis->smallest);
    return failed;
  }

  Result<Compiled> finish(Plan current, Round round) {
    Compiled compiled{.moved_to_cpu = bans_};
    std::vector<Bytes> payloads;
    std::vector<std::string> selections;
    for (Attempt& attempt : round.attempts) {
      auto& converted = std::get<ConvertedPartition>(attempt);
      payloads.push_back(converted.compiled.payload);
      selections.push_back(std::move(converted.kernel_selection));
      compiled.partitions.push_back(std::move(converted.compiled));
    }
    if (options_.converter.dump_kernel_selection_code && selections.empty()) {
      warnings_.emplace_back("nothing runs on the NPU, so there is no kernel selection file");
    } else if (options_.converter.dump_kernel_selection_code) {
      incident_.reset();  // An earlier refusal is not why a merge would fail.
      ASSIGN_OR_RETURN(compiled.kernel_selection, stage("merge", 0, [&] {
                         return context_.toolchain.merge_kernel_selections(selections, context_.stop);
                       }));
    }
    ASSIGN_OR_RETURN(compiled.program,
                     stage("link", 0, [&] { return link(current, toolchain().backend, payloads); }));

    if (!bans_.empty()) {
      warnings_.push_back(
          fmt::format("moved to the CPU, because {} refused: {}", toolchain().name, names_of(bans_)));
    }
    compiled.report = std::move(current.report);
    compiled.report.warnings.insert(compiled.report.warnings.end(), warnings_.begin(), warnings_.end());
    return compiled;
  }

  std::string names_of(const std::vector<RefusedNode>& bans) const {
    std::vector<std::string> names;
    names.reserve(bans.size());
    for (const RefusedNode& ban : bans) names.push_back(exclusion_for(program_, ban.method, ban.node));
    return brief_list(names);
  }

  const Program& program_;
  Options options_;
  const FailurePolicy& policy_;
  const CompileContext& context_;
  Converter converter_{options_, context_};

  std::vector<RefusedNode> bans_;
  std::vector<std::string> warnings_;
  std::optional<Incident> incident_;  // The converter's latest refusal or fault.
  std::vector<std::string> exclusions_;
};

}  // namespace

std::expected<Compiled, CompileFailure> compile(const Program& program, const Options& options,
                                                const FailurePolicy& policy, const CompileContext& context) {
  return CompileJob(program, options, policy, context).run();
}

}  // namespace neutrond::jobs
