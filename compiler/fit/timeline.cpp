#include "compiler/fit/timeline.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/cost/npu.h"
#include "compiler/cost/time.h"

namespace neutrond::fit {
namespace {

/// Whether the step becomes a layer with weights, and no reshape after that.
bool takes_activation(const Network& network, const Step& step) {
  const size_t rank = network.tensors[step.output].shape.size();
  if (step.op.code == Code::fully_connected) return rank == 2 && step.op.filter.scales.size() == 1;
  return rank == 4 && step.op.filter.weights && step.op.code != Code::transpose_conv;
}

double cycles_of(const Network& network, const Step& step) {
  const Shape& in = network.tensors[step.inputs[0]].shape;
  const int64_t results = element_count(network.tensors[step.output].shape);
  int64_t products = step.op.code == Code::batch_matmul ? results * in.back() : 0;
  if (const std::optional<Array>& weights = step.op.filter.weights) {
    products = step.op.code == Code::transpose_conv ? element_count(in) * (weights->elements() / in[1])
                                                    : results * (weights->elements() / weights->shape()[0]);
  }
  return cost::Work{products, results}.cycles();
}

}  // namespace

void spell_out_transposes(Network& network) {
  std::vector<Axes> stored(network.tensors.size());
  for (const npu::Port& input : network.inputs) stored[index_of(input.tensor)] = input.dim_order;
  std::multimap<TensorId, npu::Port*> outputs;
  for (npu::Port& output : network.outputs) outputs.emplace(output.tensor, &output);

  std::map<std::pair<TensorId, Axes>, TensorId> copies;
  const auto in_order = [&](TensorId id, const Axes& order, const std::vector<int>& nodes) {
    const npu::Tensor& tensor = network.tensors[id];
    if (tensor.constant || same_bytes(tensor.shape, stored[index_of(id)], order)) return id;
    const auto [copy, is_new] = copies.try_emplace({id, without_unit_axes(tensor.shape, order)});
    if (is_new) {
      copy->second = network.tensors.add(tensor);
      network.steps.push_back(
          {{Code::transpose, identity_order(order.size())}, {id}, copy->second, nodes, {order, order}});
    }
    return copy->second;
  };
  for (Step& step : std::exchange(network.steps, {})) {
    for (TensorId& input : step.inputs) input = in_order(input, step.layout.in, step.nodes);
    stored[index_of(step.output)] = step.layout.out;
    network.steps.push_back(step);
    for (auto [port, end] = outputs.equal_range(step.output); port != end; ++port)
      port->second->tensor = in_order(step.output, port->second->dim_order, step.nodes);
  }
}

Timeline::Timeline(const Network& network)
    : lives_(network.tensors.size()), moments_(network.steps.size()), across_(network.steps.size() + 1) {
  for (size_t i = 0; i < lives_.size(); ++i) lives_[i].owner = static_cast<TensorId>(i);
  for (int index = 0; index < size(); ++index) life(network.steps[index].output).writer = index;
  find_views(network);

  for (int index = 0; index < size(); ++index) {
    const Step& step = network.steps[index];
    for (const TensorId input : step.inputs) life(life(input).owner).last_use = life(input).last_read = index;
    if (moments_[index].is_view) {
      life(step.output).owner = life(step.inputs[0]).owner;
    } else {
      life(step.output).bytes = element_count(network.tensors[step.output].shape);
      life(step.output).last_use = index;
      moments_[index].cycles = cycles_of(network, step);
    }
  }
  for (const npu::Port& output : network.outputs) {
    life(output.tensor).is_output = true;
    life(output.tensor).last_read = size();
    life(life(output.tensor).owner).bytes = 0;
  }

  std::vector<int64_t> freed_after(moments_.size());
  for (int index = 0; index < size(); ++index) {
    const Life& result = life(network.steps[index].output);
    if (result.bytes > 0) freed_after[result.last_use] += result.bytes;
    moments_[index].level = across_[index] + result.bytes;
    across_[index + 1] = moments_[index].level - freed_after[index];
  }
}

double Timeline::cycles_between(int begin, int end) const {
  double cycles = 0;
  for (int index = begin; index < end; ++index) {
    if (!moments_[index].is_view) cycles += std::max(moments_[index].cycles, cost::kCyclesPerOperator);
  }
  return cycles;
}

void Timeline::find_views(const Network& network) {
  std::vector<int> readers(lives_.size());
  std::vector<int> windows(lives_.size());
  const auto writer_in_layout = [&](const Step& step, TensorId id) -> const Step* {
    const int writer = life(id).writer;
    return writer >= 0 && network.steps[writer].layout.out == step.layout.in ? &network.steps[writer]
                                                                             : nullptr;
  };
  for (const Step& step : network.steps) {
    for (const TensorId input : step.inputs) {
      ++readers[index_of(input)];
      if (cost::absorbs_pad(step.op.code) && writer_in_layout(step, input)) ++windows[index_of(input)];
    }
  }
  for (const npu::Port& output : network.outputs) ++readers[index_of(output.tensor)];

  for (int index = 0; index < size(); ++index) {
    const Step& step = network.steps[index];
    Moment& moment = moments_[index];
    if (cost::is_constant_pad(step.op.code)) {
      moment.is_view = readers[index_of(step.output)] == windows[index_of(step.output)];
      if (moment.is_view && index + 1 < size() && network.steps[index + 1].inputs[0] == step.output)
        moments_[index + 1].is_glued = true;
    } else if (cost::is_fused_activation(step.op.code)) {
      const Step* layer = writer_in_layout(step, step.inputs[0]);
      moment.is_view = layer && takes_activation(network, *layer) && readers[index_of(step.inputs[0])] == 1;
      moment.is_glued = moment.is_view && layer + 1 == &step;
    } else {
      moment.is_view = step.op.code == Code::reshape ||
                       (step.op.code == Code::transpose && !std::ranges::is_sorted(step.op.axes));
    }
  }
}

}  // namespace neutrond::fit
