#include "compiler/npu/limits.h"

#include <cmath>

namespace neutrond::npu {

bool is_resize_factor(int64_t from, int64_t to, bool align_corners) {
  const int64_t corners = align_corners ? 1 : 0;
  return from > corners && std::ranges::any_of(std::array{1, 2, 4, 8}, [&](int factor) {
           return to - corners == factor * (from - corners);
         });
}

void Checker::record(const Rule& rule, const std::string& seen, const std::string& /*limit*/) {
  if (!violation) violation = fmt::format("breaks {} with {}", rule.id, seen);
}

bool Checker::at_most(const Rule& rule, double seen) {
  const int64_t limit = target.*rule.limit;
  if (seen <= static_cast<double>(limit)) return true;
  refuse(rule, fmt::format("{:.0f}", std::ceil(seen)), std::to_string(limit));
  return false;
}

bool Checker::check_size(const Shape& shape) {
  double elements = 1;
  for (const int64_t size : shape) elements *= static_cast<double>(std::max<int64_t>(size, 0));
  if (elements >= 1 && elements < 0x1p31) return true;
  refuse(kSize, to_text(shape));
  return false;
}

bool Checker::check_kernel(Code code, const Shape& input, const Window& window) {
  const Pair& size = window.size;
  bool has_defect = size[0] == 4096 || (size == Pair{32, 24} && input[1] == 80);
  bool fits = at_most(kConvWindow, window.largest());
  if (code == Code::transpose_conv) {
    fits &= at_most(kTransposedStride, std::ranges::max(window.stride)) && input[1] > 1;
    if (input[1] == 1) refuse(kTransposedChannels, "1", "2");
    has_defect = std::ranges::max(size) == 4096 || input == Shape{16, 8, 32, 64};
  }
  if (has_defect) refuse(kFilterDefect, fmt::format("kernel {} on {}", to_text(size), to_text(input)));
  return at_most(kFilterVolume, 1.0 * size[0] * size[1] * round_up(input[1], target.macs)) && fits &&
         !has_defect;
}

void Checker::check(const Tensors& tensors, const Step& step) {
  const Operation& op = step.op;
  const litert::OperatorInfo& info = info_of(op.code);
  const Shape& in = tensors[step.inputs[0]].shape;
  const Shape& out = tensors[step.output].shape;
  if (!takes(op.code)) {
    refuse(kNewerOperator, fmt::format("{} with SDK {}", name_of(op.code), target.rules.text()),
           fmt::format("SDK {}.{}", info.since.major, info.since.minor));
  }
  if (const size_t rank = std::max(in.size(), out.size()); rank > info.max_rank)
    refuse(kRank, std::to_string(rank), std::to_string(info.max_rank));
  if (std::ranges::all_of(step.inputs, [&](TensorId id) { return tensors[id].constant.has_value(); }))
    refuse(kVariable, "only constants");
  if (!check_size(out)) return;

  if (info.form == Form::convolution) {
    check_kernel(op.code, in, op.window);
  } else if (info.form == Form::dense && op.filter.scales.size() > 1) {
    at_most(kFilterVolume, round_up(op.filter.weights->shape()[1], target.macs));
  } else if (info.form == Form::pool) {
    at_most(kPoolWindow,
            op.code == Code::max_pool_2d ? std::ranges::max(op.window.stride) : op.window.largest());
  } else if (info.form == Form::resize) {
    for (const int axis : {2, 3}) {
      if (!is_resize_factor(in[axis], out[axis], op.align_corners))
        refuse(kResizeFactor, fmt::format("{} to {}", in[axis], out[axis]), "1, 2, 4 or 8 times");
    }
  } else if (op.code == Code::batch_matmul) {
    for (const TensorId id : step.inputs) {
      if (const int32_t zero = tensors[id].quantization.zero_point)
        refuse(kBmmZeroPoints, std::to_string(zero), "0");
    }
  } else if (op.code == Code::prelu) {
    at_most(kPreluSize, element_count(out));
  } else if (op.code == Code::softmax) {
    const int64_t channels = out[op.axes[0]];
    const int64_t rows = element_count(out) / channels;
    at_most(kSoftmaxChannels, channels);
    at_most(kSoftmaxRows, rows);
    at_most(kSoftmaxElements, rows * channels);
    if (const int64_t multiple = target.softmax_channel_multiple; channels % multiple != 0)
      refuse(kSoftmaxMultiple, std::to_string(channels), fmt::format("a multiple of {}", multiple));
  }
}

}  // namespace neutrond::npu
