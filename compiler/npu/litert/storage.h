#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "compiler/npu/litert/model.h"

namespace neutrond::litert {

using npu::TensorId;

/// Builds a model, and knows which of its tensors holds each tensor of a network. It adds the transposes
/// and reshapes that a reader needs, each once.
class Storage {
 public:
  Storage(const npu::Tensors& tensors, Model& model)
      : tensors_(tensors), model_(model), homes_(tensors.size()) {}

  /// The operators added from now on stand for this step.
  void attribute_to(const npu::Step& step) { step_ = &step; }

  int add_variable(Shape shape, Quantization quantization);
  int add_constant(Model::Tensor tensor) { return model_.add_tensor(std::move(tensor)); }
  int add_ints(const Shape& numbers, Shape shape) { return model_.add_ints(numbers, std::move(shape)); }
  int add_ints(const Shape& numbers) { return model_.add_ints(numbers); }
  /// Returns the operator's output, a new tensor.
  int add_operator(Model::Operator op, Shape shape, Quantization quantization);

  /// Records that `holder`, whatever its shape, has the bytes of `id` in `order`.
  void store(TensorId id, Axes order, int holder) { homes_[index_of(id)] = {std::move(order), holder}; }
  const Axes& stored_order(TensorId id) const { return homes_[index_of(id)].order; }

  /// A tensor of any shape with the bytes of `id` in `order`.
  int bytes_of(TensorId id, const Axes& order);
  /// The same in the given shape, which by default is that of `id` in `order`.
  int read(TensorId id, const Axes& order, const Shape& shape);
  int read(TensorId id, const Axes& order) { return read(id, order, stored_shape(id, order)); }
  /// A new tensor with the bytes of `holder`.
  int copy(int holder, const Shape& shape);

  /// A scalar is stored with one axis.
  Shape stored_shape(TensorId id, const Axes& order) const;

 private:
  struct Home {
    Axes order;
    int holder = -1;
  };

  int reshaped(int holder, const Shape& shape);
  Quantization quantization_of(int holder) const;

  const npu::Tensors& tensors_;
  Model& model_;
  const npu::Step* step_ = nullptr;
  std::vector<Home> homes_;
  std::map<std::pair<int, Shape>, int> reshapes_;
  std::map<std::tuple<int, Shape, Axes>, int> transposes_;
};

}  // namespace neutrond::litert
