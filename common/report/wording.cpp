#include "common/report/wording.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>

#include "common/base/quantities.h"
#include "common/base/text.h"
#include "common/formats/payload/facts.h"
#include "common/report/figures.h"
#include "common/report/headline.h"

namespace neutrond::report {
namespace {

constexpr size_t kLayersInOverview = 3;
constexpr size_t kLayersInTable = 10;

/// "950", "12.3k", "300.8M"
std::string magnitude_text(int64_t count) {
  for (const auto& [unit, letter] : {std::pair{1e12, 'T'}, {1e9, 'G'}, {1e6, 'M'}, {1e3, 'k'}}) {
    if (static_cast<double>(count) >= unit)
      return fmt::format("{:.1f}{}", static_cast<double>(count) / unit, letter);
  }
  return std::to_string(count);
}

std::string figure_text(const v1::MemoryFigure& figure) {
  const std::string_view basis = basis_of(figure);
  return size_text(figure.bytes()) + (basis == "exact" ? "" : fmt::format(" ({})", basis));
}

std::string tensor_text(const v1::TensorReport& tensor) {
  const v1::TensorType& type = tensor.type();
  std::string text = tensor.name().empty() ? "" : tensor.name() + ": ";
  text += fmt::format("{}[{}]", type.dtype(), fmt::join(type.shape(), ","));
  if (!std::ranges::is_sorted(type.dim_order()))
    text += fmt::format(", dim order ({})", fmt::join(type.dim_order(), ","));
  if (tensor.has_quantization()) {
    text += fmt::format(", scale {}, zero point {}", tensor.quantization().scale(),
                        tensor.quantization().zero_point());
  }
  return text;
}

std::string gain_text(const v1::NodeReport& node) {
  const v1::Gain& gain = node.estimated_gain();
  std::vector<std::string> parts;
  if (gain.seconds() > 0) parts.push_back("about " + time_text(gain.seconds()));
  if (gain.followers() > 0) parts.push_back("holds back " + counted(gain.followers(), "node"));
  if (node.multiply_accumulates() > 0) parts.push_back(magnitude_text(node.multiply_accumulates()) + " MACs");
  if (gain.island_crossing_bytes() > 0)
    parts.push_back(size_text(gain.island_crossing_bytes()) + " to and from the NPU");
  if (gain.island_partitions() > 1)
    parts.push_back(fmt::format("splits {} partitions", gain.island_partitions()));
  if (gain.island_nodes() > 1) parts.push_back(fmt::format("in an island of {}", gain.island_nodes()));
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string output_text(const v1::OutputAccuracy& output) {
  std::string text = "SNR " + decibels_text(output.snr_db());
  if (!output.worst_part().empty())
    text += fmt::format(", {} in {}", decibels_text(output.worst_part_snr_db()), output.worst_part());
  if (output.has_top1_agreement()) text += ", top-1 agreement " + percent_text(output.top1_agreement());
  return text;
}

std::string share_text(double share) { return fmt::format("{:.1f}%", 100 * share); }

void word_reason(v1::Reason& reason) {
  const std::string& seen = reason.seen();
  reason.set_evidence(reason.limit().empty() ? seen
                      : seen.empty()         ? "limit " + reason.limit()
                                             : fmt::format("seen {}, limit {}", seen, reason.limit()));
  std::string demand = reason.message();
  if (demand.ends_with('.')) demand.pop_back();
  reason.set_text(reason.evidence().empty() ? demand : fmt::format("{} ({})", demand, reason.evidence()));
}

bool is_in_library(std::string path) {
  std::ranges::replace(path, '\\', '/');
  return path.contains("/torch/nn/") || path.contains("/site-packages/") || path.contains("/dist-packages/");
}

using Layers = std::vector<const v1::LayerAccuracy*>;

/// Merges the layers that lose anything into `layers`, and keeps the `most` that lose most, in that order.
void rank_layers(const v1::Accuracy& accuracy, size_t most, Layers& layers) {
  for (const v1::LayerAccuracy& layer : accuracy.layers()) {
    if (layer.loss_share() > 0) layers.push_back(&layer);
  }
  std::ranges::stable_sort(layers, std::greater(), &v1::LayerAccuracy::loss_share);
  layers.resize(std::min(layers.size(), most));
}

/// As the rest of the report calls it.
const std::string& layer_name(const v1::LayerAccuracy& layer) {
  return layer.nodes().empty() ? layer.node() : layer.nodes(0);
}

v1::Table::Row* add_row(v1::Table& table, std::initializer_list<std::string> cells) {
  v1::Table::Row* row = table.add_rows();
  row->mutable_cells()->Add(cells.begin(), cells.end());
  return row;
}

v1::Table worst_layers(const v1::Accuracy& accuracy) {
  v1::Table table;
  Layers worst;
  rank_layers(accuracy, kLayersInTable, worst);
  if (worst.empty()) return table;
  table.set_alignment(">><<<");
  add_row(table, {"share of the loss (estimated)", "SNR", "node", "module", "the quantizer's remedy"});
  for (const v1::LayerAccuracy* layer : worst) {
    v1::Table::Row* row = add_row(
        table, {share_text(layer->loss_share()), decibels_text(layer->snr_db()), layer_name(*layer),
                layer->module(), (layer->kept_in_float() ? "kept in float: " : "") + layer->remedy()});
    if (!layer->nodes().empty()) row->set_node(layer->nodes(0));
  }
  double rest = 0;
  for (const v1::LayerAccuracy& layer : accuracy.layers()) {
    if (std::ranges::count(worst, &layer) == 0) rest += layer.loss_share();
  }
  if (const size_t others = accuracy.layers_size() - worst.size(); others > 0)
    add_row(table, {share_text(rest), "", fmt::format("{} more", others), "", ""});
  return table;
}

void add_fact(v1::Report& report, const char* name, std::string text, std::optional<bool> good = {}) {
  v1::Fact& fact = *report.add_overview();
  fact.set_name(name);
  fact.set_text(std::move(text));
  if (good) fact.set_good(*good);
}

void add_placement(v1::Report& report) {
  const v1::Summary& summary = report.summary();
  std::string nodes = fmt::format("{} on the NPU ({}), {} on the CPU", summary.npu_nodes(),
                                  percent_text(npu_node_share(summary)), summary.cpu_nodes());
  if (summary.other_delegate_nodes() > 0)
    nodes += fmt::format(", {} in other backends", summary.other_delegate_nodes());
  add_fact(report, "nodes", nodes, summary.cpu_nodes() == 0);
  if (summary.npu_multiply_accumulates() > 0 || summary.cpu_multiply_accumulates() > 0) {
    add_fact(report, "MACs",
             fmt::format(
                 "{} on the NPU ({}), {} on the CPU", magnitude_text(summary.npu_multiply_accumulates()),
                 percent_text(npu_mac_share(summary)), magnitude_text(summary.cpu_multiply_accumulates())));
  }
  add_fact(report, "partitions", std::to_string(summary.partitions()));
}

void add_rewrites(v1::Report& report) {
  std::map<std::string_view, int> uses;
  for (const v1::NodeReport& node : report.nodes()) {
    for (const std::string& rewrite : node.rewrites()) ++uses[rewrite];
  }
  std::vector<std::string> parts;
  parts.reserve(uses.size());
  for (const auto& [rewrite, count] : uses)
    parts.push_back(fmt::format("{} in {}", rewrite, counted(count, "node")));
  if (parts.empty()) return;
  add_fact(report, "rewrites",
           fmt::format("{}; untried on NXP's SDK (--check-sdk tries yours)", fmt::join(parts, ", ")));
}

void word_accuracy(v1::Report& report) {
  v1::Summary& summary = *report.mutable_summary();
  for (v1::Accuracy& accuracy : *report.mutable_accuracy()) {
    const std::string subject = report.methods_size() > 1 ? " of " + accuracy.method() : "";
    accuracy.set_title(fmt::format("Accuracy{} against float, measured by the quantizer on {}", subject,
                                   counted(accuracy.samples(), "calibration sample")));
    *accuracy.mutable_worst_layers() = worst_layers(accuracy);
    for (v1::OutputAccuracy& output : *accuracy.mutable_outputs()) {
      output.set_text(output_text(output));
      if (!summary.has_lowest_snr_db() || output.worst_part_snr_db() < summary.lowest_snr_db())
        summary.set_lowest_snr_db(output.worst_part_snr_db());
    }
  }
}

void add_most_loss(v1::Report& report) {
  Layers layers;
  for (const v1::Accuracy& accuracy : report.accuracy()) rank_layers(accuracy, kLayersInOverview, layers);
  std::vector<std::string> shares;
  for (const v1::LayerAccuracy* layer : layers) {
    const std::string where = layer->module().empty() ? "" : fmt::format(" ({})", layer->module());
    shares.push_back(fmt::format("{} in {}{}", share_text(layer->loss_share()), layer_name(*layer), where));
  }
  if (!shares.empty()) add_fact(report, "most loss", fmt::format("{}", fmt::join(shares, ", ")));
}

std::string growth_text(int64_t extra, int64_t whole) {
  return fmt::format("{:+.1f}%",
                     100 * static_cast<double>(extra) / static_cast<double>(std::max<int64_t>(whole, 1)));
}

std::string overlap_text(const v1::Fitting::Stretch& stretch) {
  std::vector<std::string> parts;
  if (stretch.kept_overlaps() > 0) parts.push_back(fmt::format("{} kept", stretch.kept_overlaps()));
  if (stretch.recomputed_overlaps() > 0)
    parts.push_back(fmt::format("{} recomputed", stretch.recomputed_overlaps()));
  if (parts.empty()) parts.emplace_back("none");
  return fmt::format("{}{}", fmt::join(parts, ", "), stretch.repeats_layers() ? "; a second run" : "");
}

void word_fitting(v1::Report& report) {
  v1::Fitting& fitting = *report.mutable_fitting();
  if (fitting.stretches().empty() && !fitting.separate_calls()) return;
  const v1::Fitting::Trade& before = fitting.unfitted();
  const v1::Fitting::Trade& after = fitting.fitted();
  add_fact(report, "fitted",
           fmt::format(
               "RAM from {} to {}, for {} NPU cycles and {} MACs (estimated){}",
               size_text(before.ram_bytes()), size_text(after.ram_bytes()),
               growth_text(after.estimated_cycles() - before.estimated_cycles(), before.estimated_cycles()),
               growth_text(after.multiply_accumulates() - before.multiply_accumulates(),
                           before.multiply_accumulates()),
               fitting.separate_calls() ? ", with a delegate call for each band" : ""));

  v1::Table& table = *fitting.mutable_table() = {};
  table.set_alignment("<<>><>");
  add_row(table, {"from", "to", "axis", "bands", "overlaps", "cycles (estimated)"});
  for (const v1::Fitting::Stretch& stretch : fitting.stretches()) {
    const std::string prefix = report.methods_size() > 1 ? stretch.method() + "/" : "";
    add_row(table, {prefix + stretch.first_node(), prefix + stretch.last_node(),
                    std::to_string(stretch.axis()), std::to_string(stretch.bands()), overlap_text(stretch),
                    growth_text(stretch.estimated_extra_cycles(), before.estimated_cycles())});
  }
}

}  // namespace

void add_wording(v1::Report& report) {
  for (v1::NodeReport& node : *report.mutable_nodes()) {
    std::ranges::for_each(*node.mutable_reasons(), word_reason);
    for (v1::SourceLine& line : *node.mutable_source()) line.set_in_library(is_in_library(line.file()));
    if (node.has_estimated_gain()) node.mutable_estimated_gain()->set_text(gain_text(node));
  }
  for (v1::MethodReport& method : *report.mutable_methods()) {
    for (v1::TensorReport& input : *method.mutable_inputs()) input.set_text(tensor_text(input));
    for (v1::TensorReport& output : *method.mutable_outputs()) output.set_text(tensor_text(output));
  }
  const auto word_memory = [](v1::Memory& memory) {
    for (auto* figure : {memory.mutable_program(), memory.mutable_method_pool(), memory.mutable_temp_pool()})
      figure->set_text(figure_text(*figure));
    if (memory.has_ram()) memory.mutable_ram()->set_text(figure_text(memory.ram()));
  };
  word_memory(*report.mutable_memory());
  if (report.has_estimated_memory()) word_memory(*report.mutable_estimated_memory());

  word_accuracy(report);
  word_times(report);

  report.clear_overview();
  add_headline(report);
  const v1::Toolchain& toolchain = report.toolchain();
  if (toolchain.backend() == kReferenceBackend) {
    add_fact(report, "toolchain", "reference: this program is for a host, not for the board", false);
  } else if (report.has_toolchain()) {
    add_fact(report, "toolchain",
             fmt::format("{}@{} for {}", toolchain.name(), toolchain.version(), report.target()));
  }
  add_placement(report);
  add_rewrites(report);
  add_most_loss(report);
  if (report.has_fitting()) word_fitting(report);
  if (report.has_toolchain()) {
    add_fact(report, "size",
             fmt::format("{} bytes, of which {} in payloads", report.summary().program_bytes(),
                         report.summary().payload_bytes()));
  }
}

}  // namespace neutrond::report
