#include <algorithm>

#include "compiler/ops/build.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/state.h"

// How a lowering gets its operands, and what parameters they have when the quantizer gave them none.
namespace neutrond::ops {
namespace {

/// The finest parameters that cover a range and zero. Nothing, if the range is unbounded.
std::optional<Quantization> covering(Range range) {
  const double low = std::min(range.low, 0.0);
  const double high = std::max(range.high, 0.0);
  // One step to spare, because the zero point is a whole number.
  const double scale = std::max((high - low) / (low < 0 && high > 0 ? 254 : 255), 0x1p-40);
  if (!is_usable_scale(scale)) return std::nullopt;
  const double zero_point = std::clamp(std::ceil(-low / scale - 1e-6) - 128, -128.0, 127.0);
  return Quantization{static_cast<float>(scale), static_cast<int32_t>(zero_point)};
}

Array quantized(const std::vector<double>& numbers, const Shape& shape, Quantization parameters) {
  std::vector<int8_t> stored(numbers.size());
  std::ranges::transform(numbers, stored.begin(), [&](double x) { return parameters.quantize(x); });
  return Array::of(DType::i8, shape, stored);
}

bool selects(const Operator& row, const Node& node) {
  return row.result.selects ||
         (node.op == "aten::constant_pad_nd" && Call(node, row.schema).number("value") == 0);
}

}  // namespace

const Node* Context::producer(ValueId id) const {
  const Uses& uses = pending_.state.uses;
  const std::optional<int> index = uses.producer(id);
  return index && !uses.is_mutable(id) ? &graph.nodes[*index] : nullptr;
}

std::optional<Call> Context::producer(ValueId id, const Schema& schema) const {
  const Node* found = producer(id);
  const DType dtype = graph.type(id).dtype;
  const bool fits = found && found->outputs[0] == id && (dtype == DType::f32 || dtype == DType::boolean);
  return fits ? match(*found, schema) : std::nullopt;
}

const Operator* Context::row_of(ValueId id) const {
  const Node* source = producer(id);
  return source ? pending_.state.rows[source - graph.nodes.data()] : nullptr;
}

std::optional<QuantizedConstant> Context::quantized_constant(ValueId id) const {
  const Node* source = producer(id);
  return source && is_dequantize(*source) ? as_quantized_constant(graph, *source) : std::nullopt;
}

std::optional<std::vector<double>> Context::constant_numbers(ValueId id) const {
  std::optional<std::vector<double>> numbers;
  if (const std::optional<Array>& plain = graph[id].constant; plain && Array::is_numeric(plain->dtype())) {
    numbers = plain->numbers();
  } else if (const std::optional<QuantizedConstant> constant = quantized_constant(id)) {
    numbers = constant->real_numbers();
  }
  const bool is_finite = numbers && std::ranges::all_of(*numbers, [](double x) { return std::isfinite(x); });
  return is_finite && !numbers->empty() ? numbers : std::nullopt;
}

std::optional<Quantization> Context::own_parameters(ValueId id) const {
  if (graph.type(id).dtype == DType::i8) return std::nullopt;
  for (size_t depth = 0; depth < kMostNodesInUnit; ++depth) {
    const Node* source = producer(id);
    if (!source) break;
    if (const std::optional<Quantizer> dequantize = as_dequantize(graph, *source))
      return dequantize->parameters;
    const Operator* row = row_of(id);
    if (!row || !selects(*row, *source)) break;
    id = tensors_in(source->arguments)[0];
  }
  return std::nullopt;
}

Range Context::range_of(ValueId id) const {
  if (const auto numbers = constant_numbers(id))
    return {std::ranges::min(*numbers), std::ranges::max(*numbers)};
  if (const std::optional<Quantization> own = own_parameters(id)) return Range::of(*own);
  const Operator* row = row_of(id);
  if (!row || !row->result.fixed_output) return {};
  return {row->result.fixed_output->lowest(), row->result.fixed_output->real(128)};
}

std::optional<TensorId> Context::leaf(ValueId id) {
  const Node* source = producer(id);
  const std::optional<Quantizer> dequantize = source ? as_dequantize(graph, *source) : std::nullopt;
  if (!dequantize) return std::nullopt;
  const GraphState& state = pending_.state;
  if (state.uses.is_mutable(dequantize->source) &&
      state.epoch[*state.uses.producer(id)] != state.epoch[pending_.unit.root]) {
    refuse(kStableState, fmt::format("a write after {}", source->name));
  }
  return port(dequantize->source, dequantize->parameters);
}

std::string Context::origin_of(ValueId id) const {
  const Node* source = producer(id);
  if (!source) return fmt::format("{} from an input, a buffer or a constant", name_of(graph.type(id).dtype));
  // Behind a dequantize node that we cannot take, the stored type is the likely cause.
  const TensorList stored = is_dequantize(*source) ? tensors_in(source->arguments) : TensorList{};
  return fmt::format("{} from {}", name_of(graph.type(stored.empty() ? id : stored[0]).dtype), source->name);
}

TensorId Context::refuse_operand(ValueId id, Quantization parameters) {
  if (!pending_.is_diagnosis) refuse(kQuantizedInput, origin_of(id));
  pending_.has_made_up_parameters = true;
  return stand_in(shape_of(id), parameters);
}

TensorId Context::produce(ValueId id, Quantization parameters, double allowed_error) {
  const Operator* row = row_of(id);
  if (!row || pending_.is_diagnosis || graph.type(id).dtype != DType::f32) {
    return refuse_operand(id, parameters);
  }
  for (const auto& [value, its_slack, built] : pending_.values) {
    if (value == id && parameters_of(built) == parameters && its_slack <= allowed_error) return built;
  }
  if (pending_.unit.nodes.size() >= kMostNodesInUnit) {
    refuse(kStretch, "more nodes", std::to_string(kMostNodesInUnit));
    return stand_in(shape_of(id), parameters);
  }
  const TensorId built =
      Context(pending_, *pending_.state.uses.producer(id), id, parameters, allowed_error).lower();
  pending_.values.push_back({id, allowed_error, built});
  return built;
}

TensorId Context::like_result(ValueId id) {
  if (graph.type(id).dtype == DType::i8 && graph.type(result).dtype == DType::i8 && !is_quantize(node)) {
    return port(id, out);
  }
  if (const auto numbers = constant_numbers(id))
    return add_constant(quantized(*numbers, shape_of(id), out), out);
  if (const std::optional<TensorId> own = leaf(id)) return requantize(*this, *own, out);
  return produce(id, out, slack);
}

TensorId Context::approximate(const std::vector<double>& numbers, const Shape& sizes, double tolerance) {
  rewrite(kDerivedRange);
  const auto [low, high] = std::ranges::minmax(numbers);
  const Quantization parameters = covering({low, high}).value_or(Quantization{});
  double error = 0;
  for (const double x : numbers)
    error = std::max(error, std::abs(parameters.real(parameters.quantize(x)) - x));
  afford(kPrecision, error, tolerance);
  return add_constant(quantized(numbers, sizes, parameters), parameters);
}

TensorId Context::within(ValueId id, Need need) {
  if (const std::optional<TensorId> own = leaf(id)) return *own;
  if (const std::optional<Quantization> own = own_parameters(id)) return produce(id, *own, 0);

  if (const auto numbers = constant_numbers(id)) return approximate(*numbers, shape_of(id), need.tolerance);

  const Operator* row = row_of(id);
  if (!row || need.tolerance <= 0) return refuse_operand(id, out);
  const std::optional<Quantization> parameters =
      row->result.fixed_output ? row->result.fixed_output : covering(need.range);
  if (!parameters) return refuse_operand(id, out);
  // A fixed range ends one step short of 1.
  const double error = row->result.fixed_output ? parameters->scale : parameters->scale / 2;
  rewrite(kDerivedRange);
  afford(kPrecision, error, need.tolerance);
  return produce(id, *parameters, std::max(need.tolerance - error, 0.0));
}

}  // namespace neutrond::ops
