#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/bytes.h"
#include "compiler/npu/network.h"

namespace neutrond::litert {

/// A LiteRT model, tensor for tensor and operator for operator. Its constants are still views of the
/// program's, so it is cheap to make.
struct Model {
  struct Tensor {
    std::string name;
    Shape shape;
    std::optional<Array> data;  // A tensor without data is int8.
    std::vector<float> scales;
    int32_t zero_point = 0;
    int channel_axis = 0;
  };

  struct Operator {
    Code code;
    std::vector<int> inputs;
    int output = 0;
    std::vector<int> nodes;  // The edge nodes that it stands for.
    bool is_idle = false;    // The converter would optimise it away.
    // Each code uses the options that it has.
    npu::Window window;
    int axis = 0;
    float slope = 0;
    bool align_corners = false;
    int call = 0;  // That of its step.
  };

  struct Port {
    int tensor = 0;
    bool channels_last = false;   // The payload header's format flag.
    bool cpu_transposes = false;  // The program holds it contiguous all the same.
  };

  std::vector<Tensor> tensors;
  std::vector<Operator> operators;
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  /// These name the new tensor and return its index. A constant takes its data's shape.
  int add_tensor(Tensor tensor);
  int add_ints(const Shape& numbers, Shape shape);
  int add_ints(const Shape& numbers) { return add_ints(numbers, {std::ssize(numbers)}); }

  /// The converter fails on a model that it can optimise to nothing.
  bool computes() const;
  int64_t weight_bytes() const;
  int64_t transposed_bytes() const;
  int64_t cpu_transposed_bytes() const;
};

/// A rescale is written in any shape, but a filter has a limit on its channels.
inline constexpr int64_t kMostRescaledChannels = 4096;

/// Whether the runtime hands a tensor to the NPU as it lies, under the channels-last flag. It knows the
/// flag for rank 4 only, and ignores it on one channel.
bool is_channels_last_port(const Shape& shape, const Axes& order);

/// Spells out every step of a network that has its layouts. With `transpose_ports_on_cpu`, the runtime
/// converts between NCHW ports and NHWC.
Model to_model(const npu::Network& network, bool transpose_ports_on_cpu);

/// LiteRT's memory planner lets some operators overwrite an input that nothing else reads. It miscounts the
/// readers behind a reshape of another in-place result, and destroys a live tensor. This puts a copy there,
/// so that `reference` programs compute right numbers on a host. A board does not run LiteRT, and would only
/// pay for the copy.
void protect_from_in_place_operators(Model& model);

/// `prefix`, and then the .tflite file. Equal models give equal bytes.
Bytes write_tflite(const Model& model, std::span<const uint8_t> prefix = {});

}  // namespace neutrond::litert
