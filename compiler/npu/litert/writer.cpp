#include <algorithm>
#include <map>

#include "common/formats/finished_buffer.h"
#include "compiler/npu/litert/model.h"
#include "tflite_generated.h"

namespace neutrond::litert {
namespace {

using flatbuffers::Offset;
using tflite::Options;

class TfliteWriter {
 public:
  explicit TfliteWriter(const Model& model) : model_(model), builder_(expected_size(model)) {}

  Bytes run(std::span<const uint8_t> prefix) {
    // The converter needs buffer 0 to be empty, and every variable to point at it.
    buffers_.push_back(tflite::CreateBuffer(builder_));
    std::vector<Offset<tflite::Tensor>> tensors;
    tensors.reserve(model_.tensors.size());
    for (const Model::Tensor& tensor : model_.tensors) tensors.push_back(write(tensor));
    std::vector<Offset<tflite::Operator>> operators;
    operators.reserve(model_.operators.size());
    for (const Model::Operator& op : model_.operators) operators.push_back(write(op));

    std::vector<Offset<tflite::OperatorCode>> codes;
    for (const Code code : codes_) {
      const auto number = static_cast<int32_t>(code);
      codes.push_back(
          tflite::CreateOperatorCode(builder_, static_cast<int8_t>(number > 127 ? 0 : number), 0, 1, number));
    }
    const std::vector<int32_t> inputs = tensors_of(model_.inputs);
    const std::vector<int32_t> outputs = tensors_of(model_.outputs);
    const std::vector subgraphs = {
        tflite::CreateSubgraphDirect(builder_, &tensors, &inputs, &outputs, &operators)};
    tflite::FinishModelBuffer(
        builder_, tflite::CreateModelDirect(builder_, 3, &codes, &subgraphs, "neutrond", &buffers_));
    if (!prefix.empty()) builder_.PushBytes(prefix.data(), prefix.size());
    return finished_buffer(builder_);
  }

 private:
  /// Enough that the builder never grows, which would copy the weights.
  static size_t expected_size(const Model& model) {
    size_t size = 4096 + model.weight_bytes();
    for (const Model::Tensor& tensor : model.tensors) size += 192 + 12 * tensor.scales.size();
    for (const Model::Operator& op : model.operators) size += 128 + 4 * op.inputs.size();
    return size;
  }

  static std::vector<int32_t> tensors_of(const std::vector<Model::Port>& ports) {
    std::vector<int32_t> tensors(ports.size());
    std::ranges::transform(ports, tensors.begin(), &Model::Port::tensor);
    return tensors;
  }

  uint32_t buffer_for(const Array& data) {
    const auto [entry, is_new] = buffer_indices_.try_emplace(data.identity(), buffers_.size());
    if (is_new) {
      uint8_t* target = nullptr;
      const auto bytes = builder_.CreateUninitializedVector(data.byte_size(), &target);
      data.copy_to(target);
      buffers_.push_back(tflite::CreateBuffer(builder_, bytes));
    }
    return entry->second;
  }

  Offset<tflite::Tensor> write(const Model::Tensor& tensor) {
    const uint32_t buffer = tensor.data ? buffer_for(*tensor.data) : 0;
    Offset<tflite::Quantization> quantization;
    if (!tensor.scales.empty()) {
      const std::vector<int64_t> zero_points(tensor.scales.size(), tensor.zero_point);
      quantization =
          tflite::CreateQuantizationDirect(builder_, &tensor.scales, &zero_points, tensor.channel_axis);
    }
    const std::vector<int32_t> shape(tensor.shape.begin(), tensor.shape.end());
    const bool is_int32 = tensor.data && tensor.data->dtype() == DType::i32;
    return tflite::CreateTensorDirect(builder_, &shape,
                                      is_int32 ? tflite::ElementType::i32 : tflite::ElementType::i8, buffer,
                                      tensor.name.c_str(), quantization);
  }

  Offset<tflite::Operator> write(const Model::Operator& op) {
    const auto code_index = static_cast<uint32_t>(std::ranges::find(codes_, op.code) - codes_.begin());
    if (code_index == codes_.size()) codes_.push_back(op.code);
    const Offset<void> options = write_options(op);
    const std::vector<int32_t> outputs = {op.output};
    return tflite::CreateOperatorDirect(builder_, code_index, &op.inputs, &outputs,
                                        Options{info_of(op.code).options}, options);
  }

  Offset<void> write_options(const Model::Operator& op) {
    using namespace tflite;
    constexpr auto kValid = Padding::valid;
    const auto [size, stride, dilation] = op.window;
    switch (Options{info_of(op.code).options}) {
      case Options::NONE: return 0;
      case Options::ConvOptions:
        return CreateConvOptions(builder_, kValid, stride[1], stride[0], dilation[1], dilation[0]).Union();
      case Options::DepthwiseOptions:
        return CreateDepthwiseOptions(builder_, kValid, stride[1], stride[0], 1, dilation[1], dilation[0])
            .Union();
      case Options::TransposeConvOptions:
        return CreateTransposeConvOptions(builder_, kValid, stride[1], stride[0]).Union();
      case Options::PoolOptions:
        return CreatePoolOptions(builder_, kValid, stride[1], stride[0], size[1], size[0]).Union();
      case Options::SoftmaxOptions: return CreateSoftmaxOptions(builder_, 1).Union();
      case Options::ConcatOptions: return CreateConcatOptions(builder_, op.axis).Union();
      case Options::LeakyReluOptions: return CreateLeakyReluOptions(builder_, op.slope).Union();
      case Options::ReduceOptions: return CreateReduceOptions(builder_, true).Union();
      case Options::ResizeBilinearOptions:
        return CreateResizeBilinearOptions(builder_, op.align_corners, !op.align_corners).Union();
      case Options::ReshapeOptions: {
        const Shape& shape = model_.tensors[op.output].shape;
        const std::vector<int32_t> sizes(shape.begin(), shape.end());
        return CreateReshapeOptionsDirect(builder_, &sizes).Union();
      }
      default: return CreateDefaults(builder_).Union();
    }
  }

  const Model& model_;
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<Offset<tflite::Buffer>> buffers_;
  std::map<std::vector<int64_t>, uint32_t> buffer_indices_;
  std::vector<Code> codes_;
};

}  // namespace

Bytes write_tflite(const Model& model, std::span<const uint8_t> prefix) {
  return TfliteWriter(model).run(prefix);
}

}  // namespace neutrond::litert
