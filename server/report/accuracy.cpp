#include <map>

#include "common/base/text.h"
#include "server/report/complete.h"

namespace neutrond::report {
namespace {

/// The steps into which the daemon decomposes an ATen node are named "NODE.1", "NODE.2" and so on.
std::string_view before_decomposition(std::string_view name) { return name.substr(0, name.rfind('.')); }

/// The rules that it breaks would only advise the user to quantize it.
void explain_float(const v1::LayerAccuracy& layer, v1::NodeReport& node) {
  node.clear_reasons();
  v1::Reason& reason = *node.add_reasons();
  reason.set_rule("quantization.float");
  reason.set_message("The quantizer keeps a node in float, on purpose, where int8 cannot serve.");
  reason.set_seen(layer.remedy());
}

}  // namespace

void add_accuracy(Measurements measurements, v1::Report& report) {
  for (const std::string& warning : measurements.warnings) report.add_warnings(valid_utf8(warning));

  std::map<std::pair<std::string, std::string>, v1::LayerAccuracy*> layers;  // By method and node.
  for (v1::Accuracy& measured : measurements.methods) {
    v1::Accuracy& accuracy = *report.add_accuracy() = std::move(measured);
    accuracy.set_method(valid_utf8(accuracy.method()));
    for (v1::LayerAccuracy& layer : *accuracy.mutable_layers()) {
      for (const std::string& node : layer.nodes()) layers.try_emplace({accuracy.method(), node}, &layer);
      layer.clear_nodes();
    }
  }
  if (layers.empty()) return;

  std::map<const v1::LayerAccuracy*, int64_t> most_work;
  for (v1::NodeReport& node : *report.mutable_nodes()) {
    auto found = layers.find({node.method(), node.name()});
    if (found == layers.end())
      found = layers.find({node.method(), std::string(before_decomposition(node.name()))});
    if (found == layers.end()) continue;
    v1::LayerAccuracy& layer = *found->second;
    layer.add_nodes(node.name());
    const int64_t work = node.placement() == v1::PLACEMENT_REMOVED ? -1 : node.multiply_accumulates();
    if (int64_t& most = most_work.try_emplace(&layer, work).first->second; work > most) {
      most = work;
      layer.mutable_nodes()->SwapElements(0, layer.nodes_size() - 1);
    }
    if (layer.kept_in_float() && node.placement() == v1::PLACEMENT_CPU) explain_float(layer, node);
  }
}

}  // namespace neutrond::report
