#include "server/cache/fingerprint.h"

#include <bit>
#include <concepts>
#include <map>
#include <ranges>
#include <unordered_map>

#include "compiler/graph/graph.h"
#include "server/cache/checksum.h"
#include "server/cache/little_endian.h"

namespace neutrond::cache {
namespace {

/// A quantize or dequantize node's scale and zero point, which calibration changes.
bool is_calibrated(const Node& node, size_t position) {
  const Argument& argument = node.arguments[position];
  return node.op.starts_with("quantized_decomposed::") && node.op.contains("quantize_per_") &&
         (position == 1 || position == 2) &&
         (std::holds_alternative<double>(argument) || std::holds_alternative<int64_t>(argument));
}

class ProgramDigester {
 public:
  ProgramDigests digest(const Program& program) {
    for (const Graph& method : program.methods) add_method(method);
    for (const NamedData& blob : program.named_data) add_blob(blob.data);
    return {weights_.digest(), graph_.digest()};
  }

 private:
  void add_method(const Graph& method) {
    method_ = &method;
    numbers_.clear();
    add_all(graph_, method.name, method.input_spec, method.output_spec, method.inputs, method.nodes.size());
    for (const Node& node : method.nodes) add_node(node);
    add(graph_, method.outputs);
  }

  void add_node(const Node& node) {
    add_all(graph_, node.op, node.overload, node.arguments.size());
    for (size_t i = 0; i < node.arguments.size(); ++i) {
      add(is_calibrated(node, i) ? weights_ : graph_, node.arguments[i]);
    }
    add_all(graph_, node.outputs, node.overwrites);
    if (!node.delegate) return;
    add(graph_, node.delegate->backend);
    for (const CompileSpec& spec : node.delegate->compile_specs) add_all(graph_, spec.key, spec.value);
    add_blob(node.delegate->payload);
  }

  /// Tensors are numbered by first use, so that an importer's numbering does not matter.
  void add(Sha256& hash, ValueId id) {
    const auto [number, is_new] = numbers_.try_emplace(id, numbers_.size());
    add(hash, number->second);
    if (!is_new) return;
    const Value& value = (*method_)[id];
    add_all(graph_, std::to_underlying(value.type.dtype), value.type.shape, value.type.dim_order,
            value.constant.has_value(), value.is_state, value.caller_allocated);
    if (value.constant) add_array(*value.constant, value.type);
    if (value.initial_state) add_array(*value.initial_state, value.type);
  }

  void add_array(const Array& array, const TensorType& type) {
    const auto [digest, is_new] = arrays_.try_emplace({array.identity(), type.dim_order});
    if (is_new) digest->second = checksum(array.bytes_in(type.dim_order));
    weights_.update(digest->second);
  }

  void add_blob(const Bytes& blob) {
    const auto [digest, is_new] = blobs_.try_emplace({blob.data(), blob.size()});
    if (is_new) digest->second = checksum(blob);
    weights_.update(digest->second);
  }

  void add(Sha256& hash, const Argument& argument) {
    add(hash, argument.index());
    std::visit([&](const auto& alternative) { this->add(hash, alternative); }, argument);
  }
  void add(Sha256& /*hash*/, None /*none*/) {}
  void add(Sha256& hash, std::integral auto number) { hash.update(little_endian(number)); }
  void add(Sha256& hash, double number) { add(hash, std::bit_cast<uint64_t>(number)); }
  void add(Sha256& hash, const std::string& text) { hash.update(little_endian(text.size())).update(text); }
  void add(Sha256& hash, const std::optional<ValueId>& id) {
    add(hash, id.has_value());
    if (id) add(hash, *id);
  }
  template <std::ranges::range List>
  void add(Sha256& hash, const List& items) {
    add(hash, items.size());
    for (const typename List::value_type& item : items) add(hash, item);
  }
  void add_all(Sha256& hash, const auto&... fields) { (add(hash, fields), ...); }

  Sha256 weights_;
  Sha256 graph_;
  const Graph* method_ = nullptr;
  std::unordered_map<ValueId, size_t> numbers_;
  // A small file can name one large buffer many times.
  std::map<std::pair<std::vector<int64_t>, Axes>, std::string> arrays_;
  std::map<std::pair<const uint8_t*, size_t>, std::string> blobs_;
};

}  // namespace

ProgramDigests digest_program(const Program& program) { return ProgramDigester().digest(program); }

}  // namespace neutrond::cache
