#include "server/jobs/compile/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "common/base/text.h"

namespace neutrond::jobs {
namespace {

struct Suspect {
  std::string method;
  std::string name;
  std::string op;

  friend auto operator<=>(const Suspect&, const Suspect&) = default;
};

std::vector<Suspect> suspects_in(const Report& report, size_t partition) {
  std::vector<Suspect> suspects;
  for (const NodeReport* node : nodes_in(report, partition))
    suspects.push_back({node->method, node->name, node->op});
  return suspects;
}

std::set<Suspect> npu_nodes_of(const Report& report) {
  std::set<Suspect> nodes;
  for (const NodeReport& node : report.nodes) {
    if (node.partition) nodes.insert({node.method, node.name, node.op});
  }
  return nodes;
}

/// One word of a shell command, whatever the client called its node.
std::string shell_word(const std::string& name) {
  const auto is_plain = [](uint8_t c) { return std::isalnum(c) != 0 || std::string_view("_./").contains(c); };
  if (std::ranges::all_of(name, is_plain)) return name;
  std::string word = "'";
  for (const char c : terminal_line(name)) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

class FaultSearch {
 public:
  FaultSearch(const Program& program, Options options, std::span<const RefusedNode> refused_nodes,
              const JobContext& context)
      : program_(program),
        options_(std::move(options)),
        refused_nodes_(refused_nodes.begin(), refused_nodes.end()),
        context_(context) {}

  Result<Diagnosis> run(const Plan& failed, size_t partition) && {
    const Result<std::string> finding = search(failed, partition);
    if (!finding && !out_of_runs_) return std::unexpected(finding.error());
    diagnosis_.finding = finding ? *finding : unfinished();
    return std::move(diagnosis_);
  }

 private:
  Result<std::string> search(Plan current, size_t partition) {
    ASSIGN_OR_RETURN(const bool repeats, fails(current, partition));
    if (!repeats) {
      return "The same partition converted at the second try, so no node is to blame. Look at the machine's "
             "load and at the daemon's limits.";
    }
    for (std::optional<size_t> failing = partition; failing;) {
      RETURN_IF_ERROR(exclude_culprit(current, *failing));
      ASSIGN_OR_RETURN(current, plan(program_, options_, refused_nodes_));
      ASSIGN_OR_RETURN(failing, first_failing(current));
    }
    if (current.litert_models.empty()) {
      diagnosis_.exclusions.clear();
      return "The converter fails on every part of this model. Check the SDK with neutrond --check-sdk.";
    }
    return fmt::format(
        "In {} runs the fault was narrowed to {}. The converter gets through the rest with:\n  {}", runs_,
        fmt::join(culprits_, ", "), flags());
  }

  std::string unfinished() const {
    std::string stopped = fmt::format("The diagnosis stopped at its limit of {} runs.", kMaxDiagnosisRuns);
    if (culprits_.empty()) return stopped;
    return fmt::format("{} So far it blames {}. Diagnose again with:\n  {}", stopped,
                       fmt::join(culprits_, ", "), flags());
  }

  std::string flags() const {
    std::vector<std::string> words;
    words.reserve(diagnosis_.exclusions.size());
    for (const std::string& name : diagnosis_.exclusions)
      words.push_back("--exclude-node=" + shell_word(name));
    return fmt::format("{}", fmt::join(words, " "));
  }

  /// Bisects for the shortest start of the partition that fails. Unlike a search of halves, this also
  /// finds a node that fails only together with an earlier one.
  Result<> exclude_culprit(const Plan& failed, size_t partition) {
    const std::vector<Suspect> suspects = suspects_in(failed.report, partition);
    const std::set<Suspect> delegated = npu_nodes_of(failed.report);
    std::set<Suspect> cleared;
    std::set<Suspect> failing(suspects.begin(), suspects.end());
    for (size_t good = 0, bad = suspects.size(); bad - good > 1;) {
      const size_t middle = (good + bad) / 2;
      ASSIGN_OR_RETURN(const Plan trial, plan_only(std::span(suspects).first(middle), delegated));
      ASSIGN_OR_RETURN(const std::optional<size_t> fault, first_failing(trial));
      (fault ? bad : good) = middle;
      (fault ? failing : cleared) = npu_nodes_of(trial.report);
    }
    // Nodes that reach the NPU only together, such as a convolution and its activation, share the blame.
    std::vector<Suspect> culprits = suspects;
    std::erase_if(culprits,
                  [&](const Suspect& node) { return !failing.contains(node) || cleared.contains(node); });
    if (culprits.empty()) return fail(ErrorCode::internal, "the diagnosis found a fault without a node");
    if (culprits_.empty() && runs_ < kMaxDiagnosisRuns) {
      // The first culprit alone, if it fails so, makes the smallest reproduction.
      ASSIGN_OR_RETURN(const Plan alone, plan_only(culprits, delegated));
      RETURN_IF_ERROR(first_failing(alone));
    }
    for (const Suspect& node : culprits) {
      const std::string exclusion = exclusion_for(program_, node.method, node.name);
      options_.excluded_nodes.push_back(exclusion);
      diagnosis_.exclusions.push_back(exclusion);
      culprits_.push_back(terminal_line(fmt::format("{} ({})", exclusion, node.op)));
    }
    return {};
  }

  Result<Plan> plan_only(std::span<const Suspect> kept, std::set<Suspect> delegated) const {
    for (const Suspect& node : kept) delegated.erase(node);
    std::vector<RefusedNode> refused_nodes = refused_nodes_;
    for (const Suspect& node : delegated) refused_nodes.push_back({node.method, node.name, "diagnosis"});
    return plan(program_, options_, refused_nodes);
  }

  Result<std::optional<size_t>> first_failing(const Plan& trial) {
    for (size_t i = 0; i < trial.litert_models.size(); ++i) {
      ASSIGN_OR_RETURN(const bool failed, fails(trial, i));
      if (failed) return i;
    }
    return std::nullopt;
  }

  /// A refusal is no failure: a compile recovers from it.
  Result<bool> fails(const Plan& trial, size_t partition) {
    const Bytes& model = trial.litert_models[partition];
    const Digest digest = sha256(model.span());
    if (const auto known = verdicts_.find(digest); known != verdicts_.end()) return known->second;
    out_of_runs_ = runs_ == kMaxDiagnosisRuns;
    if (out_of_runs_) return fail(ErrorCode::limit_exceeded, "the diagnosis has no runs left");
    context_.progress({"diagnose", runs_, kMaxDiagnosisRuns});

    ASSIGN_OR_RETURN(const auto converted, convert_partition(trial, partition, options_, context_));
    if (!converted || !converted->reused) ++runs_;
    const bool failed = !converted && !converted.error().is_refusal();
    std::optional<ConverterFailure>& smallest = diagnosis_.smallest;
    if (failed && (!smallest || model.size() < smallest->litert_model.size())) smallest = converted.error();
    return verdicts_[digest] = failed;
  }

  const Program& program_;
  Options options_;
  std::vector<RefusedNode> refused_nodes_;
  const JobContext& context_;

  std::map<Digest, bool> verdicts_;  // Whether each LiteRT model failed.
  int runs_ = 0;
  bool out_of_runs_ = false;
  std::vector<std::string> culprits_;
  Diagnosis diagnosis_;
};

}  // namespace

Result<Diagnosis> diagnose(const Program& program, const Options& options,
                           std::span<const RefusedNode> refused_nodes, const Plan& failed, size_t partition,
                           const JobContext& context) {
  return FaultSearch(program, options, refused_nodes, context).run(failed, partition);
}

std::string exclusion_for(const Program& program, const std::string& method, const std::string& node) {
  return program.methods.size() > 1 ? method + "/" + node : node;
}

}  // namespace neutrond::jobs
