#include "server/import/accuracy.h"

#include <algorithm>
#include <map>
#include <set>

#include "common/base/error.h"
#include "compiler/graph/movement.h"
#include "compiler/graph/quantizers.h"

namespace neutrond {
namespace {

constexpr uint32_t kAccuracyFormat = 1;
constexpr double kMaxDecibels = 200;
/// Over all methods. Parsing takes many times a message's size, and this holds some 30,000 layers.
constexpr size_t kMaxMeasurementBytes = 4 << 20;
/// Over all methods. Outputs and warnings go into the one message that every client gets.
constexpr size_t kMaxHeadlineBytes = 256 << 10;
constexpr size_t kMaxLayerTextBytes = 1024;
constexpr int kMaxRewrites = 64;
constexpr size_t kMaxRewriteIdBytes = 64;
/// Layers need not be nodes: they may be inputs, or have been folded away.
constexpr int64_t kSpareLayers = 1000;

/// False for NaN.
bool lies_between(double value, double low, double high) { return value >= low && value <= high; }
bool is_decibels(double value) { return lies_between(value, -kMaxDecibels, kMaxDecibels); }

bool is_sound_output(const v1::OutputAccuracy& output) {
  return is_decibels(output.snr_db()) && is_decibels(output.worst_part_snr_db()) &&
         lies_between(output.top1_agreement(), 0, 100);
}

bool is_sound_layer(const v1::LayerAccuracy& layer) {
  return is_decibels(layer.snr_db()) && lies_between(layer.loss_share(), 0, 1);
}

/// A report repeats a layer's text for each of its nodes.
bool is_wordy(const v1::LayerAccuracy& layer) {
  return layer.node().size() + layer.module().size() + layer.remedy().size() > kMaxLayerTextBytes;
}

class MeasurementReader {
 public:
  /// An error is a clause that says what is wrong with it.
  Result<v1::Accuracy> read(const Bytes& data, const Graph& method) {
    const auto unusable = [](std::string_view why) { return fail(ErrorCode::invalid_model, "{}", why); };
    bytes_ += data.size();
    if (bytes_ > kMaxMeasurementBytes) return unusable("it is too large");
    v1::Accuracy accuracy;
    if (!accuracy.ParseFromArray(data.data(), static_cast<int>(data.size())) ||
        accuracy.format_version() == 0)
      return unusable("it is damaged");
    if (accuracy.format_version() > kAccuracyFormat) {
      return unusable(fmt::format("it has format {}, and this daemon reads up to {}",
                                  accuracy.format_version(), kAccuracyFormat));
    }
    accuracy.DiscardUnknownFields();
    if (!std::ranges::all_of(accuracy.outputs(), is_sound_output) ||
        !std::ranges::all_of(accuracy.layers(), is_sound_layer)) {
      return unusable("it has an impossible figure");
    }
    for (const auto& output : accuracy.outputs()) headline_bytes_ += sizeof output + output.ByteSizeLong();
    for (const auto& warning : accuracy.warnings()) headline_bytes_ += sizeof(std::string) + warning.size();
    const auto has_long_id = [](const auto& rewrite) { return rewrite.id().size() > kMaxRewriteIdBytes; };
    if (headline_bytes_ > kMaxHeadlineBytes || accuracy.rewrites_size() > kMaxRewrites ||
        std::ranges::any_of(accuracy.rewrites(), has_long_id) ||
        std::ranges::any_of(accuracy.layers(), is_wordy) ||
        accuracy.layers().size() > std::ssize(method.nodes) + kSpareLayers) {
      return unusable("it is too large");
    }
    accuracy.set_method(method.name);
    return accuracy;
  }

 private:
  size_t bytes_ = 0;
  size_t headline_bytes_ = 0;
};

}  // namespace

Measurements take_accuracy(Program& program) {
  std::map<std::string, Bytes> stored;
  std::erase_if(program.named_data, [&](const NamedData& named) {
    if (!named.key.starts_with(kAccuracyKeyPrefix)) return false;
    stored.emplace(named.key.substr(kAccuracyKeyPrefix.size()), named.data);
    return true;
  });

  Measurements measurements;
  MeasurementReader reader;
  for (const Graph& method : program.methods) {
    const auto data = stored.find(method.name);
    if (data == stored.end()) continue;
    if (auto accuracy = reader.read(data->second, method)) {
      measurements.methods.push_back(*std::move(accuracy));
    } else {
      measurements.warnings.push_back(fmt::format("the measured accuracy of {} is left out, because {}",
                                                  method.name, accuracy.error().message));
    }
  }
  return measurements;
}

std::vector<std::string> nodes_kept_in_float(const Program& program, const Measurements& measurements) {
  std::set<std::pair<std::string_view, std::string_view>> kept;
  for (const v1::Accuracy& accuracy : measurements.methods) {
    for (const v1::LayerAccuracy& layer : accuracy.layers()) {
      if (!layer.kept_in_float()) continue;
      for (const std::string& node : layer.nodes()) kept.emplace(accuracy.method(), node);
    }
  }
  std::vector<std::string> names;
  for (const Graph& method : program.methods) {
    for (const Node& node : method.nodes) {
      // The parts into which an ATen node is decomposed are named "NODE.1" and so on.
      const std::string_view whole = std::string_view(node.name).substr(0, node.name.find('.'));
      if ((kept.contains({method.name, node.name}) || kept.contains({method.name, whole})) &&
          !is_quantize(node) && !is_dequantize(node) && !movement_of(method, node))
        names.push_back(method.name + "/" + node.name);
    }
  }
  return names;
}

}  // namespace neutrond
