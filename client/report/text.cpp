#include "client/report/text.h"

#include <fmt/format.h>

#include <functional>
#include <map>
#include <numeric>
#include <set>

#include "client/report/accuracy.h"
#include "client/report/phrases.h"
#include "common/base/quantities.h"
#include "common/base/text.h"
#include "common/formats/payload/facts.h"

namespace neutrond::report {
namespace {

void add_placement(Page& page, const v1::Summary& summary) {
  std::string nodes = fmt::format("{} on the NPU ({}), {} on the CPU", summary.npu_nodes(),
                                  percent_text(npu_node_share(summary)), summary.cpu_nodes());
  if (summary.other_delegate_nodes() > 0)
    nodes += fmt::format(", {} in other backends", summary.other_delegate_nodes());
  page.field("nodes", nodes, summary.cpu_nodes() == 0 ? Tone::good : Tone::warning);
  if (summary.npu_multiply_accumulates() > 0 || summary.cpu_multiply_accumulates() > 0) {
    page.field("MACs", fmt::format("{} on the NPU ({}), {} on the CPU",
                                   magnitude_text(summary.npu_multiply_accumulates()),
                                   percent_text(npu_mac_share(summary)),
                                   magnitude_text(summary.cpu_multiply_accumulates())));
  }
  page.field("partitions", std::to_string(summary.partitions()));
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

std::string tensor_text(const v1::TensorReport& tensor) {
  const v1::TensorType& type = tensor.type();
  std::string text = fmt::format("{}[{}]", type.dtype(), fmt::join(type.shape(), ","));
  if (!std::ranges::is_sorted(type.dim_order()))
    text += fmt::format(", dim order ({})", fmt::join(type.dim_order(), ","));
  if (tensor.has_quantization()) {
    text += fmt::format(", scale {}, zero point {}", tensor.quantization().scale(),
                        tensor.quantization().zero_point());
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
  std::vector<Page::Row> rows{{"#", "nodes", "in", "out", "transposed", "weights", "scratch (estimated)"}};
  for (int i = 0; i < report.partitions_size(); ++i) {
    const v1::PartitionReport& partition = report.partitions(i);
    rows.push_back({std::to_string(i), std::to_string(nodes[i]), size_text(port_bytes(partition.inputs())),
                    size_text(port_bytes(partition.outputs())), size_text(partition.transposed_bytes()),
                    size_text(partition.weight_bytes()), size_text(partition.estimated_scratch_bytes())});
  }
  page.heading("Partitions").table(rows, ">>>>>>>");
}

std::string gain_text(const v1::NodeReport& node) {
  const v1::Gain& gain = node.estimated_gain();
  std::vector<std::string> parts;
  if (node.multiply_accumulates() > 0) parts.push_back(magnitude_text(node.multiply_accumulates()) + " MACs");
  if (gain.island_crossing_bytes() > 0)
    parts.push_back(size_text(gain.island_crossing_bytes()) + " to and from the NPU");
  if (gain.island_partitions() > 1)
    parts.push_back(fmt::format("splits {} partitions", gain.island_partitions()));
  if (gain.island_nodes() > 1) parts.push_back(fmt::format("in an island of {}", gain.island_nodes()));
  return fmt::format("{}", fmt::join(parts, ", "));
}

void add_cpu_nodes(Page& page, const v1::Report& report) {
  const auto nodes = ranked_cpu_nodes(report);
  if (nodes.empty()) return;
  page.heading("On the CPU, by what moving each to the NPU would gain");
  const size_t width = std::to_string(nodes.size()).size();
  const std::string indent(width + 4, ' ');
  int rank = 0;
  for (const v1::NodeReport* node : nodes) {
    page.add(fmt::format("  {:>{}}. ", ++rank, width))
        .add(node_name(report, *node), Tone::strong)
        .add("  " + node->op());
    const std::string gain = gain_text(*node);
    page.line(gain.empty() ? "" : "  " + gain, Tone::faint);
    if (const v1::SourceLine* source = own_frame(*node)) {
      page.line(
          fmt::format("{}{}:{}: {}", indent, source->file(), source->line(), trimmed_text(source->text())));
    }
    for (const v1::Reason& reason : node->reasons()) {
      const std::string evidence = evidence_text(reason);
      page.add(indent).add(reason.rule(), Tone::warning).line(evidence.empty() ? "" : ": " + evidence);
    }
  }
}

/// Each rule once, however many nodes break it.
void add_rules(Page& page, const v1::Report& report) {
  std::set<std::string> explained;
  for (const v1::NodeReport* node : ranked_cpu_nodes(report)) {
    for (const v1::Reason& reason : node->reasons()) {
      if (explained.empty()) page.heading("The rules that they break");
      if (!explained.insert(reason.rule() + reason.message() + reason.remedy()).second) continue;
      page.add("  ").add(reason.rule(), Tone::warning).line(": " + reason.message());
      if (!reason.remedy().empty()) page.add("    remedy", Tone::good).line(": " + reason.remedy());
    }
  }
}

void add_rewrites(Page& page, const v1::Report& report) {
  std::map<std::string, int> uses;
  for (const v1::NodeReport& node : report.nodes()) {
    for (const std::string& rewrite : node.rewrites()) ++uses[rewrite];
  }
  if (uses.empty()) return;
  page.heading("Rewrites that ExecuTorch's own backend lacks (--no-rewrites turns them off)");
  for (const auto& [rewrite, count] : uses)
    page.line(fmt::format("  {}: {}", rewrite, counted(count, "node")));
}

}  // namespace

void add_summary(Page& page, const v1::Report& report) {
  const v1::Toolchain& toolchain = report.toolchain();
  if (toolchain.backend() == kReferenceBackend) {
    page.field("toolchain", "reference: this program is for a host, not for the board", Tone::warning);
  } else {
    page.field("toolchain",
               fmt::format("{}@{} for {}", toolchain.name(), toolchain.version(), report.target()));
  }
  add_placement(page, report.summary());
  add_accuracy_fields(page, report);
  page.field("size", fmt::format("{} bytes, of which {} in payloads", report.summary().program_bytes(),
                                 report.summary().payload_bytes()));
  page.field("cache", cache_text(report));
}

void add_analysis(Page& page, const v1::Report& report) {
  page.add(report.label(), Tone::strong)
      .line(fmt::format(" on {}, by the rules of SDK {}", report.target(), report.rules()));
  add_placement(page, report.summary());
  for (const v1::MethodReport& method : report.methods()) {
    const std::string prefix = report.methods_size() > 1 ? method.name() + ": " : "";
    for (const auto& input : method.inputs()) page.field("input", prefix + tensor_text(input));
    for (const auto& output : method.outputs()) page.field("output", prefix + tensor_text(output));
  }

  add_accuracy_section(page, report);
  page.heading("Memory");
  for (const auto& [name, figure] : budgets_of(report)) page.field(name, figure_text(figure));
  add_partitions(page, report);
  add_cpu_nodes(page, report);
  add_rules(page, report);
  add_rewrites(page, report);
  if (!report.cpu_kernels().empty()) {
    page.heading("CPU kernels for the firmware, as ExecuTorch's selective build takes them");
    page.line(fmt::format("  {}", fmt::join(report.cpu_kernels(), ",")));
  }
}

}  // namespace neutrond::report
