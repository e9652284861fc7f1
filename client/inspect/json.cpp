#include <nlohmann/json.hpp>

#include "client/inspect/inspect.h"

namespace neutrond::inspect {
namespace {

using Json = nlohmann::ordered_json;

/// It rises only when a field changes its meaning.
constexpr int kInspectionFormat = 1;

Json json_of(const Tensor& tensor) {
  Json json = Json::object();
  if (!tensor.name.empty()) json["name"] = tensor.name;
  if (tensor.type.empty()) return json;
  json["type"] = tensor.type;
  json["shape"] = tensor.shape;
  if (!tensor.dim_order.empty()) json["dimOrder"] = tensor.dim_order;
  if (tensor.quantization) {
    json["scale"] = tensor.quantization->scale;
    json["zeroPoint"] = tensor.quantization->zero_point;
  }
  return json;
}

Json json_of(const Operand& operand) {
  Json json = json_of(operand.tensor);
  if (operand.position) {
    json["position"] = *operand.position;
    json["channelsLast"] = operand.channels_last;
  }
  return json;
}

Json json_of(const Method& method);
Json json_of(const Partition& partition);

template <typename Item>
Json json_of(const std::vector<Item>& items) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(json_of(item));
  return list;
}

Json json_of(const ConverterFacts& facts) {
  Json json = Json::object();
  if (!facts.converter_version.empty()) json["version"] = facts.converter_version;
  json["build"] = facts.converter_build;
  json["payloadVersion"] = facts.payload_version;
  json["microcodeBytes"] = facts.microcode_bytes;
  json["weightBytes"] = facts.weight_bytes;
  json["kernelBytes"] = facts.kernel_bytes;
  json["scratchBytes"] = facts.scratch_bytes;
  json["profileBytes"] = facts.profile_bytes;
  json["debugBytes"] = facts.debug_bytes;
  json["streamingBytes"] = facts.streaming_bytes;
  return json;
}

Json json_of(const Method& method) {
  Json json = Json::object();
  json["name"] = method.name;
  json["inputs"] = json_of(method.inputs);
  json["outputs"] = json_of(method.outputs);
  json["arenaBytes"] = method.arena_bytes;
  json["kernelTempPoolBytes"] = method.kernel_temp_pool_bytes;
  return json;
}

Json json_of(const Partition& partition) {
  Json json = Json::object();
  if (!partition.method.empty()) json["method"] = partition.method;
  if (!partition.backend.empty()) {
    json["backend"] = partition.backend;
    json["payloadBytes"] = partition.payload_bytes;
  }
  json["inputs"] = json_of(partition.inputs);
  json["outputs"] = json_of(partition.outputs);
  json["transpositionBytes"] = partition.transposition_bytes;
  if (partition.facts) {
    json["converter"] = json_of(*partition.facts);
    json["tempPoolBytes"] = partition.temp_pool_bytes();
  }
  if (!partition.litert_operators.empty()) json["operators"] = partition.litert_operators;
  for (const auto& [key, value] : partition.compile_specs) {
    Json& spec = json["compileSpecs"].emplace_back();
    spec["key"] = key;
    spec["value"] = value;
  }
  return json;
}

std::string_view json_name_of(FileKind kind) {
  switch (kind) {
    case FileKind::program: return "program";
    case FileKind::payload: return "payload";
    case FileKind::litert_model: return "litert";
  }
  return {};
}

}  // namespace

std::string to_json(const Inspection& inspection, const std::optional<BoardFit>& fit) {
  Json json = Json::object();
  json["formatVersion"] = kInspectionFormat;
  json["kind"] = json_name_of(inspection.kind);
  json["fileBytes"] = inspection.file_bytes;
  if (!inspection.target.empty()) json["target"] = inspection.target;
  json["methods"] = json_of(inspection.methods);
  json["partitions"] = json_of(inspection.partitions);
  json["cpuOperators"] = inspection.cpu_operators;
  if (fit) {
    Json& board = json["board"];
    board["name"] = fit->board;
    board["fits"] = fit->mismatches.empty();
    board["mismatches"] = fit->mismatches;
    board["unchecked"] = fit->unchecked;
  }
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

}  // namespace neutrond::inspect
