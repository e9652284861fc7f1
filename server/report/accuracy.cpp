#include <algorithm>
#include <map>

#include "common/base/text.h"
#include "server/report/causes.h"
#include "server/report/complete.h"

namespace neutrond::report {
namespace {

/// By a method's name and a node's, as the quantizer knew them.
template <typename T>
class ByNode {
 public:
  void add(const std::string& method, const google::protobuf::RepeatedPtrField<std::string>& nodes, T* item) {
    for (const std::string& node : nodes) items_.try_emplace({method, node}, item);
  }

  /// The parts into which an ATen node is decomposed are named "NODE.1", "NODE.part2" and so on.
  T* find(const v1::NodeReport& node) const {
    auto found = items_.find({node.method(), node.name()});
    if (found == items_.end())
      found = items_.find({node.method(), node.name().substr(0, node.name().find('.'))});
    return found == items_.end() ? nullptr : found->second;
  }

 private:
  std::map<std::pair<std::string, std::string>, T*> items_;
};

/// Only on the NPU does it matter that the SDK has not seen them.
void mark_rewrites(const Measurements& measurements, v1::Report& report) {
  ByNode<const std::string> ids;
  for (const v1::Accuracy& accuracy : measurements.methods) {
    for (const auto& rewrite : accuracy.rewrites())
      ids.add(valid_utf8(accuracy.method()), rewrite.nodes(), &rewrite.id());
  }
  for (v1::NodeReport& node : *report.mutable_nodes()) {
    const std::string* id = node.placement() == v1::PLACEMENT_NPU ? ids.find(node) : nullptr;
    if (id && std::ranges::count(node.rewrites(), *id) == 0) node.add_rewrites(*id);
  }
}

/// The rules that it breaks would only advise the user to quantize it.
void explain_float(const v1::LayerAccuracy& layer, v1::NodeReport& node) {
  v1::Reason& reason = replace_reasons(node);
  reason.set_rule("quantization.float");
  reason.set_message("The quantizer keeps a node in float, on purpose, where int8 cannot serve.");
  reason.set_seen(layer.remedy());
  reason.set_remedy("Remove the cause, and quantize again: " + layer.remedy() + ".");
}

void link_layers(v1::Report& report) {
  ByNode<v1::LayerAccuracy> layers;
  for (v1::Accuracy& accuracy : *report.mutable_accuracy()) {
    for (v1::LayerAccuracy& layer : *accuracy.mutable_layers()) {
      layers.add(accuracy.method(), layer.nodes(), &layer);
      layer.clear_nodes();
    }
  }
  std::map<const v1::LayerAccuracy*, int64_t> most_work;
  for (v1::NodeReport& node : *report.mutable_nodes()) {
    v1::LayerAccuracy* layer = layers.find(node);
    if (!layer) continue;
    layer->add_nodes(node.name());
    const int64_t work = node.placement() == v1::PLACEMENT_REMOVED ? -1 : node.multiply_accumulates();
    if (int64_t& most = most_work.try_emplace(layer, work).first->second; work > most) {
      most = work;
      layer->mutable_nodes()->SwapElements(0, layer->nodes_size() - 1);
    }
    if (layer->kept_in_float() && node.placement() == v1::PLACEMENT_CPU) explain_float(*layer, node);
  }
}

}  // namespace

void add_accuracy(Measurements measurements, v1::Report& report) {
  for (const std::string& warning : measurements.warnings) report.add_warnings(valid_utf8(warning));
  if (measurements.methods.empty()) return;
  mark_rewrites(measurements, report);
  for (v1::Accuracy& measured : measurements.methods) {
    // A program that was quantized without a measurement still names its rewrites.
    if (measured.samples() == 0 && measured.outputs().empty() && measured.layers().empty()) continue;
    v1::Accuracy& accuracy = *report.add_accuracy() = std::move(measured);
    accuracy.set_method(valid_utf8(accuracy.method()));
    accuracy.clear_rewrites();
  }
  link_layers(report);
}

}  // namespace neutrond::report
