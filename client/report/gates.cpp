#include "client/report/gates.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "client/report/accuracy.h"
#include "client/report/phrases.h"
#include "common/base/text.h"

namespace neutrond::report {
namespace {

/// By operator and not by name, because a .pte's nodes are numbered anew when a layer is added.
std::map<std::string, int> cpu_operator_counts(const v1::Report& report) {
  std::map<std::string, int> counts;
  for (const v1::NodeReport* node : ranked_cpu_nodes(report)) ++counts[node->op()];
  return counts;
}

std::vector<std::string> regressions(const v1::Report& baseline, const v1::Report& report) {
  std::vector<std::string> found;
  const auto compare = [&](std::string_view what, int64_t before, int64_t now) {
    if (now > before) found.push_back(fmt::format("{} rose from {} to {}", what, before, now));
  };
  auto before = cpu_operator_counts(baseline);
  for (const auto& [op, count] : cpu_operator_counts(report))
    compare(op + " nodes on the CPU", before[op], count);
  compare("multiply-accumulates on the CPU", baseline.summary().cpu_multiply_accumulates(),
          report.summary().cpu_multiply_accumulates());
  // A first partition is progress.
  compare("partitions", std::max(1, baseline.summary().partitions()), report.summary().partitions());

  for (const auto& [name, was, is] : comparable_budgets(baseline, report)) {
    if (was.provenance() == is.provenance() && growth_of(was, is) > 0)
      compare(fmt::format("the {}'s bytes", name), was.bytes(), is.bytes());
  }
  return found;
}

std::vector<std::string> accuracy_shortfalls(const v1::Report& report, double min_snr_db) {
  std::vector<std::string> found;
  std::set<std::string_view> measured;
  for (const auto& [method, output] : measured_outputs(report)) {
    measured.insert(method);
    if (output.worst_part_snr_db() >= min_snr_db) continue;
    found.push_back(fmt::format("{}{} has a measured SNR of {}{}, and must have {} dB",
                                method_prefix(report, method), output.name(),
                                decibels_text(output.worst_part_snr_db()),
                                output.worst_part().empty() ? "" : " in " + output.worst_part(), min_snr_db));
  }
  const auto lacking = [&](std::string_view what) {
    found.push_back(
        fmt::format("{} has no measured accuracy to check. Make it with neutrond.quantize, and "
                    "write it with neutrond.save",
                    what));
  };
  if (measured.empty()) {
    lacking("the model");
    return found;
  }
  for (const v1::MethodReport& method : report.methods()) {
    if (!method.steps().empty() && !measured.contains(method.name())) lacking("the method " + method.name());
  }
  return found;
}

}  // namespace

std::vector<Violation> check_gates(const Gates& gates, const v1::Report& report) {
  std::vector<Violation> violations;
  const auto violated = [&](std::string_view gate, std::string message) {
    violations.push_back({fmt::format("gate.{}", gate), std::move(message)});
  };
  const v1::Summary& summary = report.summary();
  if (const int elsewhere = summary.cpu_nodes() + summary.other_delegate_nodes();
      gates.full_npu && elsewhere > 0) {
    violated("full-npu", fmt::format("{} not on the NPU",
                                     elsewhere == 1 ? "1 node is" : counted(elsewhere, "node") + " are"));
  }
  if (const double share = npu_node_share(summary); share < gates.min_node_share.value_or(0)) {
    violated("npu-share", fmt::format("{} of the nodes are on the NPU, and at least {}% must be",
                                      percent_text(share), *gates.min_node_share));
  }
  if (const double share = npu_mac_share(summary); share < gates.min_mac_share.value_or(0)) {
    violated("npu-mac-share",
             fmt::format("{} of the multiply-accumulates are on the NPU, and at least {}% must be",
                         percent_text(share), *gates.min_mac_share));
  }
  if (summary.partitions() > gates.max_partitions.value_or(INT64_MAX)) {
    violated("partitions", fmt::format("the program has {}, and may have {}",
                                       counted(summary.partitions(), "partition"), *gates.max_partitions));
  }
  if (gates.min_snr_db) {
    for (std::string& shortfall : accuracy_shortfalls(report, *gates.min_snr_db))
      violated("accuracy", std::move(shortfall));
  }

  const auto budgets = budgets_of(report);
  for (size_t i = 0; i < budgets.size(); ++i) {
    const auto& [name, figure] = budgets[i];
    if (figure.bytes() <= gates.max_bytes[i].value_or(INT64_MAX)) continue;
    violated("memory", fmt::format("the {} needs {}{} bytes, and may have {}", name,
                                   figure.provenance() == v1::PROVENANCE_ESTIMATED ? "an estimated " : "",
                                   figure.bytes(), *gates.max_bytes[i]));
  }
  for (const std::string& kernel : report.cpu_kernels()) {
    const bool built_in = kernel.starts_with("executorch_prim::");
    if (gates.kernels && !built_in && std::ranges::count(*gates.kernels, kernel) == 0) {
      violated("kernels", fmt::format("the firmware lacks the CPU kernel {}", kernel));
    }
  }
  if (gates.baseline) {
    for (const std::string& regression : regressions(*gates.baseline, report)) {
      violated("baseline", "since the baseline, " + regression);
    }
  }
  return violations;
}

std::vector<std::string> unchecked_gates(const Gates& gates, const v1::Report& report) {
  std::vector<std::string> unchecked;
  if (!gates.baseline) return unchecked;
  for (const auto& [name, was, is] : comparable_budgets(*gates.baseline, report)) {
    if (was.provenance() == is.provenance()) continue;
    unchecked.push_back(fmt::format(
        "the {} is not compared with the baseline, because only one report has an estimate of it; save the "
        "baseline again",
        name));
  }
  return unchecked;
}

}  // namespace neutrond::report
