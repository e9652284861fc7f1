#include "server/jobs/compile/compile.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "common/base/text.h"
#include "server/jobs/compile/bundle.h"
#include "server/jobs/compile/diagnosis.h"
#include "server/jobs/compile/refit.h"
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

class CompileJob {
 public:
  CompileJob(const Program& program, Options options, const FailurePolicy& policy, const JobContext& context)
      : program_(program), options_(std::move(options)), policy_(policy), context_(context) {}

  cache::OrFailure<Compiled> run() && {
    Result<Compiled> compiled = plan_and_convert();
    if (compiled || !policy_.bundle || !latest_failure_ ||
        compiled.error().code != ErrorCode::toolchain_failed)
      return compiled;
    return std::unexpected(
        cache::Failure(compiled.error(), {reproduction_bundle(*latest_failure_, toolchain(), options_)}));
  }

 private:
  const ToolchainInfo& toolchain() const { return context_.toolchain->info(); }

  Result<Compiled> plan_and_convert() {
    ASSIGN_OR_RETURN(options_, options_for(toolchain(), options_));
    // What the converter refuses is settled first, so that fitting moves no node to the CPU.
    const RamBudget budget = toolchain().for_board() ? std::exchange(options_.ram, {}) : RamBudget{};
    for (int plans = 0; plans < kMaxPlans; ++plans) {
      ASSIGN_OR_RETURN(Plan current,
                       context_.stage("plan", 0, [&] { return plan(program_, options_, refused_nodes_); }));
      const size_t partitions = current.litert_models.size();
      if (partitions == 0 && latest_failure_) {
        return fail(
            ErrorCode::toolchain_failed,
            "the converter of {} took nothing of this model: it refused {}. Check the SDK with neutrond "
            "--check-sdk.{}",
            toolchain().name, names_of(refused_nodes_), log_excerpt(latest_failure_->log));
      }
      ASSIGN_OR_RETURN(ConvertedPlan converted, context_.stage("convert", partitions, [&] {
        return convert_plan(current, options_, context_);
      }));
      if (converted.failures.empty()) {
        if (budget.is_set()) RETURN_IF_ERROR(fit(budget, current, converted));
        return finish(std::move(current), std::move(converted.partitions));
      }
      latest_failure_ = converted.failures.front();
      if (!latest_failure_->is_refusal()) return explain(current, converted.failures.front());
      RETURN_IF_ERROR(recover(current, converted.failures));
    }
    return fail(
        ErrorCode::toolchain_failed,
        "the converter of {} still left operators unconverted after {} plans. It refused {}; exclude their "
        "operators to keep them all on the CPU",
        toolchain().name, kMaxPlans, names_of(refused_nodes_));
  }

  /// Replaces a converted plan with one that meets the budget by the converter's figures, or comes closest.
  Result<> fit(const RamBudget& budget, Plan& best, ConvertedPlan& best_converted) {
    Refitter refitter(budget);
    int64_t least = refitter.excess(best.report, best_converted.partitions);
    for (std::optional<RamBudget> aim = budget; aim && least > 0;) {
      options_.ram = *aim;
      ASSIGN_OR_RETURN(Plan current,
                       context_.stage("plan", 0, [&] { return plan(program_, options_, refused_nodes_); }));
      ASSIGN_OR_RETURN(ConvertedPlan converted, context_.stage("convert", current.litert_models.size(), [&] {
        return convert_plan(current, options_, context_);
      }));
      if (!converted.failures.empty()) {
        latest_failure_ = converted.failures.front();
        return fail(
            ErrorCode::toolchain_failed,
            "the converter of {} took the model whole, but it {} in the bands that the budget for RAM "
            "calls for. Raise the budget, or leave it out.{}",
            toolchain().name,
            latest_failure_->is_refusal() ? "left operators unconverted" : latest_failure_->what,
            log_excerpt(latest_failure_->log));
      }
      aim = refitter.after(current.report, converted.partitions);
      const int64_t excess = refitter.excess(current.report, converted.partitions);
      if (excess > least || (excess == least && best.report.fitting)) continue;
      least = excess;
      best = std::move(current);
      best_converted = std::move(converted);
    }
    return {};
  }

  /// Changes the refused nodes or the options, so that the next plan avoids what the converter refused.
  Result<> recover(const Plan& current, const std::vector<ConverterFailure>& refusals) {
    std::set<std::pair<std::string, std::string>> permutes;
    for (const NodeReport& node : current.report.nodes) {
      if (node.op.contains("permute") || node.op.contains("transpose"))
        permutes.emplace(node.method, node.name);
    }
    std::vector<RefusedNode> refused;
    bool only_layout = true;  // The transposes between NCHW and NHWC stand for no node.
    std::set<std::pair<std::string, std::string>> seen;
    for (const ConverterFailure& refusal : refusals) {
      const PartitionReport& partition = current.report.partitions[refusal.partition];
      for (const int index : refusal.refused) {
        const LiteRtOperator& op = partition.operators.at(index);
        for (const std::string& node : op.nodes) {
          only_layout &= op.name == "TRANSPOSE" && !permutes.contains({partition.method, node});
          if (!seen.emplace(partition.method, node).second) continue;
          refused.push_back(
              {partition.method, node, fmt::format("{} left its {} unconverted", toolchain().name, op.name)});
        }
      }
    }

    if (policy_.strict) {
      const RefusedNode& first = refused.at(0);
      auto error =
          fail(ErrorCode::toolchain_failed,
               "the converter refused {}: {}. Exclude what it refused, or compile without --strict to have "
               "it moved to the CPU",
               names_of(refused), first.why);
      error.error().node = first.node;
      return error;
    }
    // Moving the nodes beside such a transpose would only move the transpose to their neighbours.
    if (only_layout && options_.layout_conversion == LayoutConversion::npu) {
      options_.layout_conversion = LayoutConversion::cpu;
      warnings_.push_back(
          fmt::format("{} refused a change of layout, so the CPU transposes the NPU's inputs and outputs",
                      toolchain().name));
    } else {
      refused_nodes_.insert(refused_nodes_.end(), refused.begin(), refused.end());
    }
    return {};
  }

  std::unexpected<Error> explain(const Plan& current, const ConverterFailure& failure) {
    std::vector<std::string> nodes;
    for (const NodeReport* node : nodes_in(current.report, failure.partition)) {
      nodes.push_back(exclusion_for(program_, node->method, node->name));
    }
    auto failed =
        fail(ErrorCode::toolchain_failed, "on partition {} ({}), the converter of {} {}.{}\n",
             failure.partition, brief_list(nodes), toolchain().name, failure.what, log_excerpt(failure.log));
    Error& error = failed.error();
    if (!policy_.diagnose) {
      error.message += "Compile with --diagnose to find the node at fault.";
      return failed;
    }
    Result<Diagnosis> diagnosis = context_.stage("diagnose", kMaxDiagnosisRuns, [&] {
      return diagnose(program_, options_, refused_nodes_, current, failure.partition, context_);
    });
    if (!diagnosis) {
      if (diagnosis.error().code == ErrorCode::cancelled) return std::unexpected(diagnosis.error());
      error.message += "The diagnosis failed: " + diagnosis.error().message;
      return failed;
    }
    error.message += diagnosis->finding;
    if (!diagnosis->exclusions.empty()) error.node = diagnosis->exclusions.front();
    if (diagnosis->smallest) latest_failure_ = std::move(diagnosis->smallest);
    return failed;
  }

  Result<Compiled> finish(Plan current, std::vector<CompiledPartition> partitions) {
    Compiled compiled{.partitions = std::move(partitions), .moved_to_cpu = refused_nodes_};
    std::vector<Bytes> payloads;
    std::vector<std::string> selections;
    for (const CompiledPartition& partition : compiled.partitions) {
      payloads.push_back(partition.payload);
      selections.push_back(partition.kernel_selection);
    }
    if (options_.converter.dump_kernel_selection_code && selections.empty()) {
      warnings_.emplace_back("nothing runs on the NPU, so there is no kernel selection file");
    } else if (options_.converter.dump_kernel_selection_code) {
      latest_failure_.reset();  // An earlier refusal is not why a merge would fail.
      ASSIGN_OR_RETURN(compiled.kernel_selection, context_.stage("merge", 0, [&] {
        return context_.toolchain->merge_kernel_selections(selections, context_.account, context_.stop);
      }));
    }
    ASSIGN_OR_RETURN(compiled.program,
                     context_.stage("link", 0, [&] { return link(current, toolchain().backend, payloads); }));

    if (!refused_nodes_.empty()) {
      warnings_.push_back(fmt::format("moved to the CPU, because {} refused: {}", toolchain().name,
                                      names_of(refused_nodes_)));
    }
    compiled.report = std::move(current.report);
    compiled.report.warnings.insert(compiled.report.warnings.end(), warnings_.begin(), warnings_.end());
    return compiled;
  }

  std::string names_of(const std::vector<RefusedNode>& refused_nodes) const {
    std::vector<std::string> names;
    names.reserve(refused_nodes.size());
    for (const RefusedNode& node : refused_nodes)
      names.push_back(exclusion_for(program_, node.method, node.node));
    return brief_list(names);
  }

  const Program& program_;
  Options options_;
  const FailurePolicy& policy_;
  const JobContext& context_;

  std::vector<RefusedNode> refused_nodes_;
  std::vector<std::string> warnings_;
  std::optional<ConverterFailure> latest_failure_;
};

}  // namespace

cache::OrFailure<Compiled> compile(const Program& program, const Options& options,
                                   const FailurePolicy& policy, const JobContext& context) {
  return CompileJob(program, options, policy, context).run();
}

}  // namespace neutrond::jobs
