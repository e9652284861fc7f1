#include "compiler/cost/npu.h"

#include <algorithm>
#include <numeric>

namespace neutrond::cost {
namespace {

using litert::Code;
using litert::Model;

/// For each operator, whether its result lies in its operand's bytes, at no cost.
std::vector<bool> find_folded(const Model& model) {
  struct Uses {
    int readers = 0;
    int windows = 0;
    bool follows_weights = false;
  };
  std::vector<Uses> uses(model.tensors.size());
  for (const Model::Operator& op : model.operators) {
    for (const int input : op.inputs) {
      ++uses[input].readers;
      uses[input].windows += absorbs_pad(op.code) ? 1 : 0;
    }
    uses[op.output].follows_weights =
        op.code == Code::conv_2d || op.code == Code::depthwise_conv_2d || op.code == Code::fully_connected;
  }
  for (const Model::Port& port : model.outputs) ++uses[port.tensor].readers;

  std::vector<bool> folded;
  for (const Model::Operator& op : model.operators) {
    const Uses& in = uses[op.inputs[0]];
    const Uses& out = uses[op.output];
    folded.push_back(op.code == Code::reshape || (is_constant_pad(op.code) && out.readers == out.windows) ||
                     (is_fused_activation(op.code) && in.follows_weights && in.readers == 1));
  }
  return folded;
}

int64_t products_of(const Model& model, const Model::Operator& op) {
  const auto shape = [&](int operand) { return std::span(model.tensors[op.inputs[operand]].shape); };
  const int64_t results = element_count(model.tensors[op.output].shape);
  switch (op.code) {
    case Code::conv_2d:
    case Code::fully_connected: return results * element_count(shape(1).subspan(1));
    case Code::depthwise_conv_2d: return results * element_count(shape(1).first(3));
    case Code::transpose_conv: return element_count(shape(2)) * element_count(shape(1).first(3));
    case Code::batch_matmul: return results * shape(0).back();
    default: return 0;
  }
}

}  // namespace

bool absorbs_pad(Code code) {
  return code == Code::conv_2d || code == Code::depthwise_conv_2d || info_of(code).form == litert::Form::pool;
}

bool is_fused_activation(Code code) {
  return code == Code::relu || code == Code::relu6 || code == Code::relu_0_to_1 || code == Code::relu_n1_to_1;
}

bool is_constant_pad(Code code) { return code == Code::pad || code == Code::padv2; }

std::vector<Work> operator_work(const Model& model) {
  const std::vector<bool> folded = find_folded(model);
  std::vector<Work> works(folded.size());
  for (size_t i = 0; i < folded.size(); ++i) {
    const Model::Operator& op = model.operators[i];
    if (!folded[i]) works[i] = {products_of(model, op), element_count(model.tensors[op.output].shape)};
  }
  return works;
}

Work work_of(const Model& model) {
  Work work;
  for (const auto [products, writes] : operator_work(model)) {
    if (__builtin_add_overflow(work.multiply_accumulates, products, &work.multiply_accumulates))
      work.multiply_accumulates = INT64_MAX;
    work.writes += writes;
  }
  return work;
}

std::vector<int64_t> live_bytes(const Model& model) {
  const std::vector<bool> folded = find_folded(model);
  std::vector<int> owner(model.tensors.size());
  std::iota(owner.begin(), owner.end(), 0);
  std::vector<size_t> last_use(model.tensors.size());
  for (size_t i = 0; i < folded.size(); ++i) {
    const Model::Operator& op = model.operators[i];
    if (folded[i]) owner[op.output] = owner[op.inputs[0]];
    for (const int input : op.inputs) last_use[owner[input]] = i;
    last_use[owner[op.output]] = i;
  }
  std::vector<bool> is_port(model.tensors.size());
  for (const Model::Port& port : model.outputs) is_port[owner[port.tensor]] = true;

  std::vector<int64_t> freed_after(folded.size());
  std::vector<int64_t> levels;
  int64_t live = 0;
  for (size_t i = 0; i < folded.size(); ++i) {
    if (const int output = model.operators[i].output; !folded[i] && !is_port[output]) {
      live += element_count(model.tensors[output].shape);
      freed_after[last_use[output]] += element_count(model.tensors[output].shape);
    }
    levels.push_back(live);
    live -= freed_after[i];
  }
  return levels;
}

int64_t scratch_bytes(const Model& model) {
  const std::vector<int64_t> levels = live_bytes(model);
  return levels.empty() ? 0 : std::ranges::max(levels);
}

}  // namespace neutrond::cost
