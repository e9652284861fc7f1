#include <algorithm>
#include <map>
#include <span>

#include "compiler/litert/layout.h"
#include "compiler/litert/model.h"
#include "compiler/litert/storage.h"

namespace neutrond::litert {
namespace {

/// Copies of a layer's weights in the order of its input, so that an unrolled loop shares them.
using ReorderedWeights = std::map<std::tuple<std::vector<int64_t>, Shape, Axes>, Array>;

/// Spells out one step. Each call returns the model's tensor that holds the step's result.
class StepEmitter {
 public:
  StepEmitter(Storage& storage, ReorderedWeights& reordered, const Tensors& tensors, const Step& step,
              const StepLayout& layout)
      : storage_(storage),
        reordered_(reordered),
        step_(step),
        layout_(layout),
        input_(tensors[step.inputs[0]]),
        output_(tensors[step.output]),
        tensors_(tensors) {}

  int operator()(const Reshape& /*unused*/) { return storage_.bytes_of(step_.inputs[0], layout_.in); }
  int operator()(const Permute& /*unused*/) { return storage_.bytes_of(step_.inputs[0], layout_.in); }

  int operator()(const Pointwise& op) {
    return add({.code = op.code, .inputs = operands(), .is_idle = op.is_idle, .slope = op.slope});
  }

  int operator()(const Concatenate& op) {
    return add({.code = Code::concatenation, .inputs = operands(), .axis = inverse(layout_.in)[op.axis]});
  }

  int operator()(const BatchMatMul& /*unused*/) {
    std::vector<int> inputs = operands();
    // The NPU needs two tensors, and a clone has left only one.
    if (inputs[0] == inputs[1]) {
      inputs[1] = storage_.copy(inputs[1], storage_.stored_shape(step_.inputs[1], layout_.in));
    }
    return add({.code = Code::batch_matmul, .inputs = std::move(inputs)});
  }

  int operator()(const Pool& op) { return add({.code = op.code, .inputs = operands(), .window = op.window}); }

  int operator()(const Resize& op) {
    return add({.code = op.code,
                .inputs = {operand(), storage_.add_ints({output_.shape[2], output_.shape[3]})},
                .align_corners = op.align_corners});
  }

  int operator()(const Reduce& op) {
    Shape axes;
    for (const int axis : op.axes) axes.push_back(inverse(layout_.in)[axis]);
    std::ranges::sort(axes);
    return add({.code = op.code, .inputs = {operand(), storage_.add_ints(axes)}});
  }

  int operator()(const Slice& op) {
    return add({.code = Code::slice,
                .inputs = {operand(), storage_.add_ints(permuted(op.begin, layout_.in)),
                           storage_.add_ints(result_shape())}});
  }

  int operator()(const Pad& op) {
    Shape amounts;
    for (const int axis : layout_.in) {
      amounts.push_back(op.before[axis]);
      amounts.push_back(output_.shape[axis] - input_.shape[axis] - op.before[axis]);
    }
    std::vector<int> inputs = {operand(), storage_.add_ints(amounts, {std::ssize(layout_.in), 2})};
    if (op.code == Code::padv2) {
      inputs.push_back(storage_.add_constant({.data = Array::of(DType::i8, {1}, std::vector{op.fill}),
                                              .scales = {input_.quantization.scale},
                                              .zero_point = input_.quantization.zero_point}));
    }
    return add({.code = op.code, .inputs = std::move(inputs)});
  }

  int operator()(const AlongAxis& op) {
    std::vector<int> inputs = {operand()};
    if (op.code == Code::prelu) {
      const TensorId slopes = step_.inputs[1];
      inputs.push_back(storage_.read(slopes, layout_.in, {element_count(tensors_[slopes].shape)}));
    }
    return add({.code = op.code, .inputs = std::move(inputs)});
  }

  int operator()(const Convolution& op) {
    const bool is_depthwise = op.code == Code::depthwise_conv_2d;
    const Array weights = op.filter.weights.permute(is_depthwise ? Axes{1, 2, 3, 0} : Axes{0, 2, 3, 1});
    std::vector<int> inputs = with_filter(operand(), op.filter, weights, is_depthwise ? 3 : 0);
    if (op.code == Code::transpose_conv) {
      inputs = {storage_.add_ints(result_shape()), inputs[1], inputs[0], inputs[2]};
    }
    return add({.code = op.code, .inputs = std::move(inputs), .window = op.window});
  }

  int operator()(const Rescale& op) {
    // Any shape will do, but a filter has a limit on its channels.
    constexpr int64_t kMostChannels = 4096;
    Shape shape = result_shape();
    if (shape.size() != 4 || shape.back() > kMostChannels) {
      int64_t channels = std::min(shape.back(), kMostChannels);
      while (element_count(shape) % channels != 0) --channels;
      shape = {1, 1, element_count(shape) / channels, channels};
    }
    const Filter filter{op.filter.weights.reshape({1}).broadcast({1, 1, 1, shape.back()}), op.filter.scales,
                        op.filter.bias->broadcast({shape.back()})};
    const int source = storage_.read(step_.inputs[0], layout_.in, shape);
    return storage_.add_operator(
        {.code = Code::depthwise_conv_2d, .inputs = with_filter(source, filter, filter.weights, 3)}, shape,
        output_.quantization);
  }

  int operator()(const Dense& op) {
    const int64_t outputs = op.filter.weights.shape()[0];
    const int64_t features = op.filter.weights.shape()[1];
    const int64_t rows = element_count(output_.shape) / outputs;
    const Array weights = in_feature_order(op.filter.weights);
    // FULLY_CONNECTED is not known to take a scale for each channel; a 1x1 convolution is.
    const bool as_convolution = op.filter.scales.size() > 1;
    const auto shaped = [&](int64_t count, int64_t length) {
      return as_convolution ? Shape{1, 1, count, length} : Shape{count, length};
    };
    const int source = storage_.read(step_.inputs[0], layout_.in, shaped(rows, features));
    const Array stored = as_convolution ? weights.reshape({outputs, 1, 1, features}) : weights;
    return storage_.add_operator({.code = as_convolution ? Code::conv_2d : Code::fully_connected,
                                  .inputs = with_filter(source, op.filter, stored, 0)},
                                 shaped(rows, outputs), output_.quantization);
  }

 private:
  Shape result_shape() const { return storage_.stored_shape(step_.output, layout_.out); }
  int operand() { return storage_.read(step_.inputs[0], layout_.in); }

  std::vector<int> operands() {
    std::vector<int> result;
    result.reserve(step_.inputs.size());
    for (const TensorId input : step_.inputs) result.push_back(storage_.read(input, layout_.in));
    return result;
  }

  int add(Model::Operator op) {
    return storage_.add_operator(std::move(op), result_shape(), output_.quantization);
  }

  /// The source, the weights as they are stored, and the bias if there is one.
  std::vector<int> with_filter(int source, const Filter& filter, const Array& weights, int channel_axis) {
    std::vector<int> inputs = {
        source, storage_.add_constant({.data = weights,
                                       .scales = filter.scales,
                                       .channel_axis = filter.scales.size() > 1 ? channel_axis : 0})};
    if (filter.bias) {
      std::vector<float> scales = filter.scales;
      for (float& scale : scales) scale *= input_.quantization.scale;
      inputs.push_back(storage_.add_constant({.data = filter.bias, .scales = std::move(scales)}));
    }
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
  const Step& step_;
  const StepLayout& layout_;
  const Tensor& input_;
  const Tensor& output_;
  const Tensors& tensors_;
};

class ModelEmitter {
 public:
  ModelEmitter(const Network& network, bool transpose_ports_on_cpu)
      : network_(network),
        layouts_(choose_layouts(network)),
        transpose_ports_on_cpu_(transpose_ports_on_cpu),
        storage_(network.tensors, model_) {}

  Model run() && {
    add_inputs();
    ReorderedWeights reordered;
    std::vector<const Step*> writers(network_.tensors.size());
    for (size_t i = 0; i < layouts_.size(); ++i) {
      const Step& step = network_.steps[i];
      storage_.attribute_to(step.nodes);
      const int holder =
          std::visit(StepEmitter(storage_, reordered, network_.tensors, step, layouts_[i]), step.operation);
      storage_.store(step.output, layouts_[i].out, holder);
      writers[static_cast<size_t>(step.output)] = &step;
    }
    for (const Terminal& output : network_.outputs) {
      add_output(output, writers[static_cast<size_t>(output.tensor)]->nodes);
    }
    return std::move(model_);
  }

 private:
  bool is_nhwc(TensorId id, const Axes& order) const {
    return order.size() == 4 && same_bytes(network_.tensors[id].shape, order, channels_last_order(4));
  }

  /// The port for a terminal, and the order of its tensor.
  std::pair<Model::Port, Axes> port_for(const Terminal& terminal, bool npu_side_is_nhwc) const {
    const bool cpu_transposes = transpose_ports_on_cpu_ && npu_side_is_nhwc &&
                                terminal.order == identity_order(4) &&
                                !is_nhwc(terminal.tensor, terminal.order);
    const Axes order = cpu_transposes ? channels_last_order(4) : terminal.order;
    return {{.channels_last = is_channels_last_port(network_.tensors[terminal.tensor].shape, order),
             .cpu_transposes = cpu_transposes},
            order};
  }

  void add_inputs() {
    std::vector<bool> only_read_as_nhwc(network_.tensors.size(), true);
    for (size_t i = 0; transpose_ports_on_cpu_ && i < layouts_.size(); ++i) {
      for (const TensorId id : network_.steps[i].inputs) {
        if (!is_nhwc(id, layouts_[i].in)) only_read_as_nhwc[static_cast<size_t>(id)] = false;
      }
    }
    for (const Terminal& input : network_.inputs) {
      auto [port, order] = port_for(input, only_read_as_nhwc[static_cast<size_t>(input.tensor)]);
      port.tensor = storage_.add_variable(storage_.stored_shape(input.tensor, order),
                                          network_.tensors[input.tensor].quantization);
      storage_.store(input.tensor, std::move(order), port.tensor);
      model_.tensors[port.tensor].name = "input_" + std::to_string(model_.inputs.size());
      model_.inputs.push_back(port);
    }
  }

  void add_output(const Terminal& output, const std::vector<int>& nodes) {
    storage_.attribute_to(nodes);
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
    last->nodes.insert(last->nodes.end(), nodes.begin(), nodes.end());
  }

  const Network& network_;
  std::vector<StepLayout> layouts_;
  bool transpose_ports_on_cpu_;
  Model model_;
  Storage storage_;
};

}  // namespace

Model to_model(Network network, bool transpose_ports_on_cpu) {
  fold_flattens(network);
  return ModelEmitter(network, transpose_ports_on_cpu).run();
}

}  // namespace neutrond::litert
