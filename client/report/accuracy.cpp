#include "client/report/accuracy.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "client/report/phrases.h"
#include "common/base/text.h"

namespace neutrond::report {
namespace {

constexpr size_t kLayersInSummary = 3;
constexpr size_t kLayersInSection = 10;

using Layers = std::vector<const v1::LayerAccuracy*>;

/// Those that lose most come first.
void rank_by_loss(Layers& layers) {
  std::ranges::stable_sort(layers, std::greater(), &v1::LayerAccuracy::loss_share);
}

/// As the rest of the report calls it.
const std::string& name_of(const v1::LayerAccuracy& layer) {
  return layer.nodes().empty() ? layer.node() : layer.nodes(0);
}

std::string share_text(double share) { return fmt::format("{:.1f}%", 100 * share); }

std::string origin_text(const v1::Accuracy& accuracy) {
  return "measured by the quantizer on " + counted(accuracy.samples(), "calibration sample");
}

std::string output_text(const v1::OutputAccuracy& output) {
  std::string text = "SNR " + decibels_text(output.snr_db());
  if (!output.worst_part().empty())
    text += fmt::format(", {} in {}", decibels_text(output.worst_part_snr_db()), output.worst_part());
  if (output.has_top1_agreement()) text += ", top-1 agreement " + percent_text(output.top1_agreement());
  return text;
}

void add_layers(Page& page, const v1::Accuracy& accuracy) {
  Layers layers;
  for (const v1::LayerAccuracy& layer : accuracy.layers()) layers.push_back(&layer);
  rank_by_loss(layers);

  std::vector<Page::Row> rows{
      {"share of the loss (estimated)", "SNR", "node", "module", "the quantizer's remedy"}};
  int64_t others = 0;
  double rest = 0;
  for (const v1::LayerAccuracy* layer : layers) {
    if (rows.size() > kLayersInSection || layer->loss_share() == 0) {
      ++others;
      rest += layer->loss_share();
      continue;
    }
    rows.push_back({share_text(layer->loss_share()), decibels_text(layer->snr_db()), name_of(*layer),
                    layer->module(), (layer->kept_in_float() ? "kept in float: " : "") + layer->remedy()});
  }
  if (rows.size() == 1) return;
  if (others > 0) rows.push_back({share_text(rest), "", fmt::format("{} more", others), "", ""});
  page.line().table(rows, ">><<<");
}

}  // namespace

std::vector<MeasuredOutput> measured_outputs(const v1::Report& report) {
  std::vector<MeasuredOutput> outputs;
  for (const v1::Accuracy& accuracy : report.accuracy()) {
    for (const v1::OutputAccuracy& output : accuracy.outputs())
      outputs.push_back({accuracy.method(), output});
  }
  return outputs;
}

std::optional<double> lowest_snr_db(const v1::Report& report) {
  std::optional<double> lowest;
  for (const auto& [method, output] : measured_outputs(report))
    lowest = std::min(lowest.value_or(output.worst_part_snr_db()), output.worst_part_snr_db());
  return lowest;
}

std::string decibels_text(double decibels) {
  return fmt::format("{:.1f} dB", std::floor(decibels * 10) / 10);
}

std::string method_prefix(const v1::Report& report, std::string_view method) {
  return report.accuracy_size() > 1 ? fmt::format("{}: ", method) : "";
}

void add_accuracy_fields(Page& page, const v1::Report& report) {
  Layers layers;
  for (const v1::Accuracy& accuracy : report.accuracy()) {
    for (const v1::LayerAccuracy& layer : accuracy.layers()) {
      if (layer.loss_share() > 0) layers.push_back(&layer);
    }
    const auto& outputs = accuracy.outputs();
    if (outputs.empty()) continue;
    const auto worst = std::ranges::min_element(outputs, {}, &v1::OutputAccuracy::worst_part_snr_db);
    const std::string which =
        outputs.size() > 1 ? fmt::format("{}, the worst of {}: ", worst->name(), outputs.size()) : "";
    page.field("accuracy", fmt::format("{}{}{}; {}", method_prefix(report, accuracy.method()), which,
                                       output_text(*worst), origin_text(accuracy)));
  }
  rank_by_loss(layers);
  layers.resize(std::min(layers.size(), kLayersInSummary));
  std::vector<std::string> shares;
  for (const v1::LayerAccuracy* layer : layers) {
    const std::string where = layer->module().empty() ? "" : fmt::format(" ({})", layer->module());
    shares.push_back(fmt::format("{} in {}{}", share_text(layer->loss_share()), name_of(*layer), where));
  }
  if (!shares.empty()) page.field("most loss", fmt::format("{}", fmt::join(shares, ", ")));
}

void add_accuracy_section(Page& page, const v1::Report& report) {
  for (const v1::Accuracy& accuracy : report.accuracy()) {
    const std::string subject = report.methods_size() > 1 ? " of " + accuracy.method() : "";
    page.heading(fmt::format("Accuracy{} against float, {}", subject, origin_text(accuracy)));
    for (const v1::OutputAccuracy& output : accuracy.outputs())
      page.field(output.name(), output_text(output));
    add_layers(page, accuracy);
  }
}

}  // namespace neutrond::report
