#pragma once

#include <optional>
#include <vector>

#include "compiler/graph/graph.h"

namespace neutrond {

/// Whether the node quantizes or dequantizes, in any form.
bool is_quantize(const Node& node);
bool is_dequantize(const Node& node);

/// Whether products and quotients of a few such scales stay ordinary floats.
bool is_usable_scale(double scale);

/// A conversion between float32 and per-tensor int8, the only kind that the NPU's activations have.
struct Quantizer {
  ValueId source{};
  Quantization parameters;
  int low = -128;  // The range of the stored numbers.
  int high = 127;
};

std::optional<Quantizer> as_quantize(const Graph& graph, const Node& node);
std::optional<Quantizer> as_dequantize(const Graph& graph, const Node& node);

/// A constant together with the parameters of the node that quantizes or dequantizes it.
struct QuantizedConstant {
  Array values;
  std::vector<double> scales;  // One, or one for each index of `axis`.
  std::vector<double> zero_points;
  std::optional<int> axis;
  int64_t low = 0;
  int64_t high = 0;

  /// Which of the scales belongs to the element at a row-major position.
  size_t channel_of(int64_t position) const;
  /// The dequantized elements, in row-major order.
  std::vector<double> real_numbers() const;
};

/// For a quantize or dequantize node, per tensor or per channel, whose operands are all constant.
std::optional<QuantizedConstant> as_quantized_constant(const Graph& graph, const Node& node);

}  // namespace neutrond
