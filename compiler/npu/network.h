#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "common/formats/tflite/operators.h"
#include "compiler/graph/array.h"

// The NPU-side graph. Its tensors are int8 and have PyTorch's logical shapes. How each lies in memory is
// not decided until choose_layouts().
namespace neutrond::npu {

using litert::Code;
using litert::Form;

enum class TensorId : int32_t {};
constexpr size_t index_of(TensorId id) { return static_cast<size_t>(id); }

struct Tensor {
  Shape shape;
  Quantization quantization;
  std::optional<Array> constant;
};

class Tensors {
 public:
  const Tensor& operator[](TensorId id) const { return tensors_[index_of(id)]; }
  size_t size() const { return tensors_.size(); }
  /// Invalidates references to tensors.
  TensorId add(Tensor tensor) {
    tensors_.push_back(std::move(tensor));
    return static_cast<TensorId>(tensors_.size() - 1);
  }

 private:
  std::vector<Tensor> tensors_;
};

/// Symmetric int8 weights, [O,I,H,W] or [outputs, features], and an int32 bias.
struct Filter {
  std::optional<Array> weights;
  std::vector<float> scales;  // One, or one for each output channel.
  std::optional<Array> bias;  // In units of the input's scale times the weights'.
};

/// Height, then width.
using Pair = std::array<int64_t, 2>;

/// No window pads its input.
struct Window {
  Pair size{1, 1};
  Pair stride{1, 1};
  Pair dilation{1, 1};

  int64_t reach(int i) const { return (size[i] - 1) * dilation[i] + 1; }
  int64_t largest() const {
    return std::max({size[0], size[1], stride[0], stride[1], dilation[0], dilation[1]});
  }
};

/// An operator, with those attributes that its form has.
struct Operation {
  Code code{};
  Axes axes;    // Those reduced, a permutation, or the one axis of a concatenation, SOFTMAX or PRELU.
  Shape begin;  // Where a slice starts in its operand, or a pad's operand in its result.
  Window window;
  Filter filter;
  int8_t fill = 0;  // Of PADV2.
  float slope = 0;  // Of LEAKY_RELU.
  bool align_corners = false;
  bool is_idle = false;  // The converter would optimise it away.

  Form form() const { return info_of(code).form; }
};

/// The orders of axes in memory in which a step reads all its inputs and writes its output.
struct Layout {
  Axes in;
  Axes out;

  friend bool operator==(const Layout&, const Layout&) = default;
};

/// All inputs have one rank.
struct Step {
  Operation op;
  std::vector<TensorId> inputs;
  TensorId output{};
  std::vector<int> nodes;  // The edge nodes that it stands for.
  Layout layout;           // Empty until choose_layouts().
  int call = 0;            // Its delegate call, should the bands of a fitted network need one each.

  /// Whether it does work in every layout.
  bool always_computes() const {
    return op.code != Code::reshape && op.code != Code::transpose && !op.is_idle;
  }
};

/// An input or output, and the order in which the program stores it.
struct Port {
  TensorId tensor{};
  Axes dim_order;
};

/// One partition, in SSA form. Steps are in execution order.
struct Network {
  Tensors tensors;
  std::vector<Step> steps;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// The shape of a step's result. The operands do not tell it for a reshape, a slice, a pad, a resize or a
/// dense layer, which give `stated`.
Shape result_shape(const Tensors& tensors, const Step& step, const Shape& stated);

/// The layout of a step that comes closest to reading its inputs, or to writing its output, in `order`.
/// Nothing, if the step is a reshape that would have to move bytes.
std::optional<Layout> layout_reading(const Tensors& tensors, const Step& step, const Axes& order);
std::optional<Layout> layout_writing(const Tensors& tensors, const Step& step, const Axes& order);

}  // namespace neutrond::npu
