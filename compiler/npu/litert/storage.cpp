#include "compiler/npu/litert/storage.h"

#include <algorithm>

namespace neutrond::litert {
namespace {

struct Transposition {
  Shape shape;
  Axes permutation;
};

/// The same movement of bytes with the fewest axes: none of size 1, and none that stay neighbours.
Transposition collapsed(const Transposition& full) {
  Axes position(full.shape.size(), -1);
  int sized_axes = 0;
  for (size_t axis = 0; axis < full.shape.size(); ++axis) {
    if (full.shape[axis] != 1) position[axis] = sized_axes++;
  }
  Axes run_starts;
  Shape run_sizes;
  int previous = -2;
  for (const int axis : full.permutation) {
    if (position[axis] < 0) continue;
    if (position[axis] == previous + 1) {
      run_sizes.back() *= full.shape[axis];
    } else {
      run_starts.push_back(axis);
      run_sizes.push_back(full.shape[axis]);
    }
    previous = position[axis];
  }
  Axes source_order = identity_order(run_starts.size());
  std::ranges::sort(source_order, {}, [&](int run) { return run_starts[run]; });
  return {permuted(run_sizes, source_order), inverse(source_order)};
}

}  // namespace

int Storage::add_variable(Shape shape, Quantization quantization) {
  return add_constant(
      {.shape = std::move(shape), .scales = {quantization.scale}, .zero_point = quantization.zero_point});
}

int Storage::add_operator(Model::Operator op, Shape shape, Quantization quantization) {
  op.output = add_variable(std::move(shape), quantization);
  op.nodes = step_->nodes;
  op.call = step_->call;
  return model_.operators.emplace_back(std::move(op)).output;
}

Quantization Storage::quantization_of(int holder) const {
  return {model_.tensors[holder].scales[0], model_.tensors[holder].zero_point};
}

Shape Storage::stored_shape(TensorId id, const Axes& order) const {
  return order.empty() ? Shape{1} : permuted(tensors_[id].shape, order);
}

int Storage::copy(int holder, const Shape& shape) {
  return add_operator({.code = Code::reshape, .inputs = {holder, add_ints(shape)}, .is_idle = true}, shape,
                      quantization_of(holder));
}

int Storage::reshaped(int holder, const Shape& shape) {
  if (model_.tensors[holder].shape == shape) return holder;
  const auto [entry, is_new] = reshapes_.try_emplace({holder, shape});
  if (is_new) entry->second = copy(holder, shape);
  return entry->second;
}

int Storage::bytes_of(TensorId id, const Axes& order) {
  const Home& home = homes_[index_of(id)];
  if (same_bytes(tensors_[id].shape, home.order, order)) return home.holder;

  const Transposition full{stored_shape(id, home.order), permuted(inverse(home.order), order)};
  const Transposition least = collapsed(full);
  const auto [entry, is_new] = transposes_.try_emplace({home.holder, least.shape, least.permutation});
  if (is_new) {
    // Up to rank 4, the full form saves two reshapes and is the one that NXP tests most.
    const Transposition& chosen = full.shape.size() <= 4 ? full : least;
    const int source = reshaped(home.holder, chosen.shape);
    const int permutation = add_ints(Shape(chosen.permutation.begin(), chosen.permutation.end()));
    entry->second = add_operator({.code = Code::transpose, .inputs = {source, permutation}},
                                 permuted(chosen.shape, chosen.permutation), tensors_[id].quantization);
  }
  return entry->second;
}

int Storage::read(TensorId id, const Axes& order, const Shape& shape) {
  const npu::Tensor& tensor = tensors_[id];
  if (!tensor.constant) return reshaped(bytes_of(id, order), shape);
  return add_constant({.data = tensor.constant->permute(order).reshape(shape),
                       .scales = {tensor.quantization.scale},
                       .zero_point = tensor.quantization.zero_point});
}

}  // namespace neutrond::litert
