#include <algorithm>
#include <map>
#include <span>

#include "compiler/npu/litert/model.h"
#include "compiler/npu/litert/storage.h"

namespace neutrond::litert {
namespace {

/// Copies of a layer's weights in the order of its input, so that an unrolled loop shares them.
using ReorderedWeights = std::map<std::tuple<std::vector<int64_t>, Shape, Axes>, Array>;

/// Spells out one step.
class StepEmitter {
 public:
  StepEmitter(Storage& storage, ReorderedWeights& reordered, const npu::Tensors& tensors,
              const npu::Step& step)
      : storage_(storage),
        reordered_(reordered),
        step_(step),
        op_(step.op),
        layout_(step.layout),
        input_(tensors[step.inputs[0]]),
        output_(tensors[step.output]),
        tensors_(tensors) {}

  /// Returns the model's tensor that holds the step's result.
  int run() {
    switch (op_.form()) {
      case Form::reshape:
      case Form::transpose: return storage_.bytes_of(step_.inputs[0], layout_.in);
      case Form::resize: return add({operand(), storage_.add_ints({output_.shape[2], output_.shape[3]})});
      case Form::slice:
        return add({operand(), storage_.add_ints(permuted(op_.begin, layout_.in)),
                    storage_.add_ints(result_shape())});
      case Form::reduce: return add({operand(), storage_.add_ints(stored_axes())});
      case Form::pad: return pad();
      case Form::convolution: return convolution();
      case Form::rescale: return rescale();
      case Form::dense: return dense();
      default: return add(operands());
    }
  }

 private:
  int pad() {
    Shape amounts;
    for (const int axis : layout_.in) {
      amounts.push_back(op_.begin[axis]);
      amounts.push_back(output_.shape[axis] - input_.shape[axis] - op_.begin[axis]);
    }
    std::vector<int> inputs = {operand(), storage_.add_ints(amounts, {std::ssize(layout_.in), 2})};
    if (op_.code == Code::padv2) {
      inputs.push_back(storage_.add_constant({.data = Array::of(DType::i8, {1}, std::vector{op_.fill}),
                                              .scales = {input_.quantization.scale},
                                              .zero_point = input_.quantization.zero_point}));
    }
    return add(std::move(inputs));
  }

  int convolution() {
    const bool is_depthwise = op_.code == Code::depthwise_conv_2d;
    const Array weights = op_.filter.weights->permute(is_depthwise ? Axes{1, 2, 3, 0} : Axes{0, 2, 3, 1});
    const std::vector<int> inputs = with_filter(operand(), weights, op_.filter.bias, is_depthwise ? 3 : 0);
    if (op_.code != Code::transpose_conv) return add(inputs);
    return add({storage_.add_ints(result_shape()), inputs[1], inputs[0], inputs[2]});
  }

  int rescale() {
    Shape shape = result_shape();
    if (shape.size() != 4 || shape.back() > kMostRescaledChannels) {
      int64_t channels = std::min(shape.back(), kMostRescaledChannels);
      while (element_count(shape) % channels != 0) --channels;
      shape = {1, 1, element_count(shape) / channels, channels};
    }
    const Array weights = op_.filter.weights->broadcast({1, 1, 1, shape.back()});
    const int source = storage_.read(step_.inputs[0], layout_.in, shape);
    return storage_.add_operator(
        {Code::depthwise_conv_2d,
         with_filter(source, weights, op_.filter.bias->broadcast({shape.back()}), 3)},
        shape, output_.quantization);
  }

  int dense() {
    const Array weights = in_feature_order(*op_.filter.weights);
    const int64_t outputs = weights.shape()[0];
    const int64_t features = weights.shape()[1];
    const int64_t rows = element_count(output_.shape) / outputs;
    // FULLY_CONNECTED is not known to take a scale for each channel; a 1x1 convolution is.
    const bool as_convolution = op_.filter.scales.size() > 1;
    const auto shaped = [&](int64_t length) {
      return as_convolution ? Shape{1, 1, rows, length} : Shape{rows, length};
    };
    const int source = storage_.read(step_.inputs[0], layout_.in, shaped(features));
    const Array stored = as_convolution ? weights.reshape({outputs, 1, 1, features}) : weights;
    return storage_.add_operator(
        {as_convolution ? Code::conv_2d : op_.code, with_filter(source, stored, op_.filter.bias, 0)},
        shaped(outputs), output_.quantization);
  }

  Shape result_shape() const { return storage_.stored_shape(step_.output, layout_.out); }
  int operand() { return storage_.read(step_.inputs[0], layout_.in); }

  std::vector<int> operands() {
    std::vector<int> result = {operand()};
    for (const TensorId id : std::span(step_.inputs).subspan(1)) {
      // PRELU's slopes are a vector.
      result.push_back(op_.code == Code::prelu
                           ? storage_.read(id, layout_.in, {element_count(tensors_[id].shape)})
                           : storage_.read(id, layout_.in));
    }
    // The NPU needs two tensors, and a clone has left only one.
    if (op_.code == Code::batch_matmul && result[0] == result[1])
      result[1] = storage_.copy(result[1], storage_.stored_shape(step_.inputs[1], layout_.in));
    return result;
  }

  Shape stored_axes() const {
    Shape axes;
    for (const int axis : op_.axes) axes.push_back(inverse(layout_.in)[axis]);
    std::ranges::sort(axes);
    return axes;
  }

  int add(std::vector<int> inputs) {
    return storage_.add_operator({.code = op_.code,
                                  .inputs = std::move(inputs),
                                  .is_idle = op_.is_idle,
                                  .window = op_.window,
                                  .axis = op_.axes.empty() ? 0 : static_cast<int>(stored_axes()[0]),
                                  .slope = op_.slope,
                                  .align_corners = op_.align_corners},
                                 result_shape(), output_.quantization);
  }

  /// The source, the weights as they are stored, and the bias if there is one.
  std::vector<int> with_filter(int source, const Array& weights, const std::optional<Array>& bias,
                               int channel_axis) {
    std::vector<float> scales = op_.filter.scales;
    std::vector<int> inputs = {
        source,
        storage_.add_constant(
            {.data = weights, .scales = scales, .channel_axis = scales.size() > 1 ? channel_axis : 0})};
    for (float& scale : scales) scale *= input_.quantization.scale;
    if (bias) inputs.push_back(storage_.add_constant({.data = bias, .scales = std::move(scales)}));
    return inputs;
  }

  Array in_feature_order(const Array& weights) {
    const int rows = static_cast<int>(output_.shape.size()) - 1;
    Shape unflattened = {weights.shape()[0]};
    unflattened.insert(unflattened.end(), input_.shape.begin() + rows, input_.shape.end());
    Axes order = {0};
    for (const int axis : std::span(layout_.in).subspan(rows)) order.push_back(axis - rows + 1);
    if (same_bytes(unflattened, order, identity_order(order.size()))) return weights;

    ReorderedWeights::key_type key{weights.identity(), unflattened, order};
    if (const auto known = reordered_.find(key); known != reordered_.end()) return known->second;
    const Array result = weights.reshape(unflattened).permute(order).reshape(weights.shape());
    return reordered_.emplace(std::move(key), result).first->second;
  }

  Storage& storage_;
  ReorderedWeights& reordered_;
  const npu::Step& step_;
  const npu::Operation& op_;
  const npu::Layout& layout_;
  const npu::Tensor& input_;
  const npu::Tensor& output_;
  const npu::Tensors& tensors_;
};

class ModelEmitter {
 public:
  ModelEmitter(const npu::Network& network, bool transpose_ports_on_cpu)
      : network_(network),
        transpose_ports_on_cpu_(transpose_ports_on_cpu),
        storage_(network.tensors, model_) {}

  Model run() && {
    add_inputs();
    ReorderedWeights reordered;
    std::vector<const npu::Step*> writers(network_.tensors.size());
    for (const npu::Step& step : network_.steps) {
      storage_.attribute_to(step);
      storage_.store(step.output, step.layout.out,
                     StepEmitter(storage_, reordered, network_.tensors, step).run());
      writers[index_of(step.output)] = &step;
    }
    for (const npu::Port& output : network_.outputs) {
      add_output(output, *writers[index_of(output.tensor)]);
    }
    return std::move(model_);
  }

 private:
  bool is_nhwc(TensorId id, const Axes& order) const {
    return order.size() == 4 && same_bytes(network_.tensors[id].shape, order, channels_last_order(4));
  }

  /// The model's port for one of the network's, and the order of its tensor.
  std::pair<Model::Port, Axes> port_for(const npu::Port& port, bool npu_side_is_nhwc) const {
    const bool cpu_transposes = transpose_ports_on_cpu_ && npu_side_is_nhwc &&
                                port.dim_order == identity_order(4) && !is_nhwc(port.tensor, port.dim_order);
    const Axes order = cpu_transposes ? channels_last_order(4) : port.dim_order;
    return {{.channels_last = is_channels_last_port(network_.tensors[port.tensor].shape, order),
             .cpu_transposes = cpu_transposes},
            order};
  }

  void add_inputs() {
    std::vector<bool> only_read_as_nhwc(network_.tensors.size(), true);
    for (const npu::Step& step : network_.steps) {
      for (const TensorId id : step.inputs) {
        if (transpose_ports_on_cpu_ && !is_nhwc(id, step.layout.in)) only_read_as_nhwc[index_of(id)] = false;
      }
    }
    for (const npu::Port& input : network_.inputs) {
      auto [port, order] = port_for(input, only_read_as_nhwc[index_of(input.tensor)]);
      port.tensor = storage_.add_variable(storage_.stored_shape(input.tensor, order),
                                          network_.tensors[input.tensor].quantization);
      storage_.store(input.tensor, std::move(order), port.tensor);
      model_.tensors[port.tensor].name = "input_" + std::to_string(model_.inputs.size());
      model_.inputs.push_back(port);
    }
  }

  void add_output(const npu::Port& output, const npu::Step& writer) {
    storage_.attribute_to(writer);
    auto [port, order] = port_for(output, is_nhwc(output.tensor, storage_.stored_order(output.tensor)));
    port.tensor = storage_.read(output.tensor, order);
    // Each port needs a tensor of its own.
    const auto is_taken = [&](const Model::Port& other) { return other.tensor == port.tensor; };
    if (std::ranges::any_of(model_.inputs, is_taken) || std::ranges::any_of(model_.outputs, is_taken)) {
      port.tensor = storage_.copy(port.tensor, storage_.stored_shape(output.tensor, order));
    }
    model_.tensors[port.tensor].name = "output_" + std::to_string(model_.outputs.size());
    model_.outputs.push_back(port);
    // A final view leaves no operator of its own, but the port holds its value.
    auto last = std::ranges::find(model_.operators.rbegin(), model_.operators.rend(), port.tensor,
                                  &Model::Operator::output);
    last->nodes.insert(last->nodes.end(), writer.nodes.begin(), writer.nodes.end());
  }

  const npu::Network& network_;
  bool transpose_ports_on_cpu_;
  Model model_;
  Storage storage_;
};

}  // namespace

Model to_model(const npu::Network& network, bool transpose_ports_on_cpu) {
  return ModelEmitter(network, transpose_ports_on_cpu).run();
}

}  // namespace neutrond::litert
