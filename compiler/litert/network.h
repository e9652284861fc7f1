#pragma once

#include <array>
#include <optional>
#include <variant>
#include <vector>

#include "common/base/tensor_type.h"
#include "common/formats/tflite/operator_codes.h"
#include "compiler/graph/array.h"

// The NPU-side graph. Its tensors are int8 and have PyTorch's logical shapes. How each lies in memory is
// not decided until choose_layouts().
namespace neutrond::litert {

enum class TensorId : int32_t {};

struct Tensor {
  Shape shape;
  Quantization quantization;
  std::optional<Array> constant;
};

/// Symmetric int8 weights with the output channels on axis 0, and an int32 bias.
struct Filter {
  Array weights;
  std::vector<float> scales;  // One, or one for each output channel.
  std::optional<Array> bias;  // In units of the input's scale times the weights'.
};

/// Height, then width. No window pads its input.
struct Window {
  std::array<int64_t, 2> size{1, 1};
  std::array<int64_t, 2> stride{1, 1};
  std::array<int64_t, 2> dilation{1, 1};
};

// These work in any layout. Their operands have the rank of their result.
struct Pointwise {
  Code code;
  float slope = 0;       // Of LEAKY_RELU.
  bool is_idle = false;  // The converter would optimise it away.
};
/// A 1x1 depthwise convolution with the same weight and bias for every element.
struct Rescale {
  Filter filter;
};
struct Reduce {
  Code code;
  Axes axes;  // They stay, with size 1.
};
struct Concatenate {
  int axis;
};
struct Slice {
  Shape begin;
};
struct Pad {
  Code code;
  Shape before;
  int8_t fill = 0;  // For PADV2.
};

// These take [N,C,H,W], stored channels-last.
struct Convolution {
  Code code;
  Filter filter;  // [O,I,H,W]
  Window window;
};
struct Pool {
  Code code;
  Window window;
};
struct Resize {
  Code code;
  bool align_corners = false;
};

/// SOFTMAX, or PRELU with constant slopes as a second operand. `axis` is stored innermost.
struct AlongAxis {
  Code code;
  int axis;
};
/// [rows..., features...] to [rows..., outputs]. The features may be stored in any order.
struct Dense {
  Filter filter;  // [outputs, features]
};
struct BatchMatMul {};

// These cost nothing where the layouts of both sides agree.
struct Permute {
  Axes axes;
};
struct Reshape {};

using Operation = std::variant<Reshape, Permute, Pointwise, Rescale, Reduce, Concatenate, Slice, Pad,
                               Convolution, Pool, Resize, AlongAxis, Dense, BatchMatMul>;

struct Step {
  Operation operation;
  std::vector<TensorId> inputs;
  TensorId output{};
  std::vector<int> nodes;  // The edge nodes that it stands for.

  template <typename T>
  const T* as() const {
    return std::get_if<T>(&operation);
  }
  /// Whether it does work in every layout.
  bool always_computes() const {
    return !as<Reshape>() && !as<Permute>() && !(as<Pointwise>() && as<Pointwise>()->is_idle);
  }
};

class Tensors {
 public:
  const Tensor& operator[](TensorId id) const { return tensors_[static_cast<size_t>(id)]; }
  size_t size() const { return tensors_.size(); }
  /// Invalidates references to tensors.
  TensorId add(Tensor tensor) {
    tensors_.push_back(std::move(tensor));
    return static_cast<TensorId>(tensors_.size() - 1);
  }

 private:
  std::vector<Tensor> tensors_;
};

/// An input or output, and the order in which the program stores it.
struct Terminal {
  TensorId tensor{};
  Axes order;
};

/// One partition. Steps are in execution order.
struct Network {
  Tensors tensors;
  std::vector<Step> steps;
  std::vector<Terminal> inputs;
  std::vector<Terminal> outputs;
};

inline constexpr int kMaxTransposeRank = 6;

}  // namespace neutrond::litert
