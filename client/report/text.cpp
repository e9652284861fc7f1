#include "client/report/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <ranges>

#include "client/report/findings.h"
#include "common/base/quantities.h"
#include "common/base/text.h"
#include "common/report/figures.h"

namespace neutrond::report {
namespace {

constexpr int kSlowestNodesShown = 5;

void add_overview(Page& page, const v1::Report& report) {
  for (const v1::Fact& fact : report.overview())
    page.field(fact.name(), fact.text(),
               !fact.has_good() ? Tone::plain
               : fact.good()    ? Tone::good
                                : Tone::warning);
}

void add_table(Page& page, const v1::Table& table) {
  std::vector<Page::Row> rows;
  for (const auto& row : table.rows())
    rows.emplace_back(row.cells().begin(), row.cells().end()).resize(table.alignment().size());
  if (!rows.empty()) page.line().table(rows, table.alignment());
}

void add_measurement(Page& page, const v1::Accuracy& accuracy) {
  page.heading(accuracy.title());
  for (const v1::OutputAccuracy& output : accuracy.outputs()) page.field(output.name(), output.text());
  add_table(page, accuracy.worst_layers());
}

void add_time(Page& page, const v1::Report& report) {
  for (const v1::MethodReport& method : report.methods()) {
    if (!method.has_estimated_time() || (method.steps().empty() && report.methods_size() > 1)) continue;
    page.heading(report.methods_size() > 1 ? fmt::format("Time of {}, estimated", method.name())
                                           : "Time, estimated");
    for (const v1::Fact& fact : method.estimated_time().facts()) page.field(fact.name(), fact.text());
  }
  std::vector<const v1::NodeReport*> nodes;
  for (const v1::NodeReport& node : report.nodes()) {
    if (node.has_estimated_time()) nodes.push_back(&node);
  }
  std::ranges::stable_sort(nodes, std::greater(),
                           [](const v1::NodeReport* node) { return node->estimated_time().seconds(); });
  std::vector<Page::Row> rows{{"slowest nodes", "operator", "on", "time"}};
  for (const v1::NodeReport* node : nodes | std::views::take(kSlowestNodesShown)) {
    rows.push_back({node_name(report, *node), node->op(), node->has_partition() ? "NPU" : "CPU",
                    node->estimated_time().text()});
  }
  if (!nodes.empty()) page.line().table(rows, "<<<<");
}

std::string cache_text(const v1::Report& report) {
  const v1::Run& run = report.run();
  if (run.cache() == v1::CACHE_OUTCOME_HIT) return "hit";
  if (run.cache() == v1::CACHE_OUTCOME_SHARED) return "shared with an identical request";
  if (run.cache() == v1::CACHE_OUTCOME_BYPASSED) return "bypassed";
  std::string text = run.miss_explanation().empty() ? "miss" : "miss: " + run.miss_explanation();
  if (run.reused_partitions() > 0) {
    text += fmt::format("; {} of {} reused", run.reused_partitions(),
                        counted(report.summary().partitions(), "partition"));
  }
  return text;
}

int64_t port_bytes(const google::protobuf::RepeatedPtrField<v1::Port>& ports) {
  int64_t sum = 0;
  for (const v1::Port& port : ports) {
    sum += std::reduce(port.shape().begin(), port.shape().end(), int64_t{1}, std::multiplies());
  }
  return sum;
}

void add_partitions(Page& page, const v1::Report& report) {
  if (report.partitions().empty()) return;
  std::map<int, int> nodes;
  for (const v1::NodeReport& node : report.nodes()) {
    if (node.has_partition()) ++nodes[node.partition()];
  }
  std::vector<Page::Row> rows{
      {"#", "nodes", "in", "out", "transposed", "weights", "scratch (estimated)", "time (estimated)"}};
  for (int i = 0; i < report.partitions_size(); ++i) {
    const v1::PartitionReport& partition = report.partitions(i);
    rows.push_back({std::to_string(i), std::to_string(nodes[i]), size_text(port_bytes(partition.inputs())),
                    size_text(port_bytes(partition.outputs())), size_text(partition.transposed_bytes()),
                    size_text(partition.weight_bytes()), size_text(partition.estimated_scratch_bytes()),
                    partition.estimated_time().text()});
  }
  page.heading("Partitions").table(rows, ">>>>>>><");
}

void add_cpu_nodes(Page& page, const v1::Report& report) {
  const auto nodes = ranked_cpu_nodes(report);
  if (nodes.empty()) return;
  page.heading("On the CPU, by the estimated time that moving each to the NPU would gain");
  const size_t width = std::to_string(nodes.size()).size();
  const std::string indent(width + 4, ' ');
  int rank = 0;
  for (const v1::NodeReport* node : nodes) {
    page.add(fmt::format("  {:>{}}. ", ++rank, width))
        .add(node_name(report, *node), Tone::strong)
        .add("  " + node->op());
    const std::string& gain = node->estimated_gain().text();
    page.line(gain.empty() ? "" : "  " + gain, Tone::faint);
    if (const v1::SourceLine* source = own_frame(*node)) {
      page.line(
          fmt::format("{}{}:{}: {}", indent, source->file(), source->line(), trimmed_text(source->text())));
    }
    for (const v1::Reason& reason : node->reasons()) {
      const std::string& evidence = reason.evidence();
      page.add(indent).add(reason.rule(), Tone::warning).line(evidence.empty() ? "" : ": " + evidence);
    }
  }
}

/// Each rule once, however many nodes break it.
void add_rules(Page& page, const v1::Report& report) {
  std::vector<const v1::Reason*> rules;
  std::map<std::string, std::vector<std::string>> remedies;
  for (const v1::NodeReport* node : ranked_cpu_nodes(report)) {
    for (const v1::Reason& reason : node->reasons()) {
      const auto [entry, is_new] = remedies.try_emplace(reason.rule() + reason.message());
      if (is_new) rules.push_back(&reason);
      // A follower's remedy repeats that of its root cause, which is listed.
      if (reason.remedy().empty() || (!is_new && node->has_root_cause())) continue;
      if (std::ranges::count(entry->second, reason.remedy()) == 0) entry->second.push_back(reason.remedy());
    }
  }
  if (!rules.empty()) page.heading("The rules that they break");
  for (const v1::Reason* reason : rules) {
    page.add("  ").add(reason->rule(), Tone::warning).line(": " + reason->message());
    for (const std::string& remedy : remedies[reason->rule() + reason->message()])
      page.add("    remedy", Tone::good).line(": " + remedy);
  }
}

}  // namespace

void add_summary(Page& page, const v1::Report& report) {
  add_overview(page, report);
  page.field("cache", cache_text(report));
}

void add_analysis(Page& page, const v1::Report& report) {
  page.add(report.label(), Tone::strong)
      .line(fmt::format(" on {}, by the rules of SDK {}", report.target(), report.rules()));
  add_overview(page, report);
  for (const v1::MethodReport& method : report.methods()) {
    const std::string prefix = report.methods_size() > 1 ? method.name() + ": " : "";
    for (const auto& input : method.inputs()) page.field("input", prefix + input.text());
    for (const auto& output : method.outputs()) page.field("output", prefix + output.text());
  }

  for (const v1::Accuracy& accuracy : report.accuracy()) add_measurement(page, accuracy);
  add_time(page, report);
  page.heading("Memory");
  for (const auto& [name, figure] : budgets_of(report)) page.field(name, figure.text());
  if (report.memory().has_ram()) page.field("both pools", report.memory().ram().text());
  if (!report.fitting().stretches().empty())
    add_table(page.heading("In bands, to fit"), report.fitting().table());
  add_partitions(page, report);
  add_cpu_nodes(page, report);
  add_rules(page, report);
  if (!report.cpu_kernels().empty()) {
    page.heading("CPU kernels for the firmware, as ExecuTorch's selective build takes them");
    page.line(fmt::format("  {}", fmt::join(report.cpu_kernels(), ",")));
  }
}

}  // namespace neutrond::report
