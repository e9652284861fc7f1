#include "compiler/samples.h"

#include "compiler/samples/sketch.h"

namespace neutrond {
namespace {

/// A sample gets those that it names.
constexpr std::string_view kCommonValues[] = {"%x = input f32[1,8,6,10] -> 0.05, -3;",
                                              "%z = input f32[1,8,6,10] -> 0.03, 9;",
                                              "%v = input f32[1,8,6,10] -> 0.05, -3;",
                                              "%m = input f32[3,16] -> 0.05, -3;",
                                              "%k = weights [16,5];",
                                              "%o = const f32[5] random(1, -1, 1);"};

/// Each is a name and a sketch, which goes on in indented lines.
constexpr std::string_view kSamples = R"(
convolution: %w = weights [16,8,3,3] along 0
  %y = aten::convolution.out(%x, %w, none, [2,2], [1,1], [1,1], false, [0,0], 1) : f32[1,16,3,5] -> 0.04, 7
depthwise convolution: %w = weights [8,1,3,3] along 0
  %y = aten::convolution.out(%x, %w, none, [1,1], [0,0], [2,2], false, [0,0], 8) : f32[1,8,2,6] -> 0.04, 7
transposed convolution: %w = weights [8,4,4,4] along 1
  %y = aten::convolution.out(%x, %w, none, [2,2], [1,1], [1,1], true, [0,0], 1) : f32[1,4,12,20] -> 0.04, 7
addmm: %y = aten::addmm.out(%o, %m, %k, 1, 1) : f32[3,5] -> 0.04, 7
mm: %y = aten::mm.out(%m, %k) : f32[3,5] -> 0.04, 7
bmm: %a = input f32[2,3,8] -> 0.05, 0
  %b = input f32[2,8,5] -> 0.02, 0
  %y = aten::bmm.out(%a, %b) : f32[2,3,5] -> 0.04, 7
avg_pool2d: %y = aten::avg_pool2d.out(%x, [3,3], [1,1], [1,1], false, true, none) : f32[1,8,6,10] -> 0.05, -3
max_pool2d:
  %y, %i = aten::max_pool2d_with_indices.out(%x, [2,2], [], [0,0], [1,1], false) : f32[1,8,3,5], i64[1,8,3,5] -> 0.05, -3
add: %y = aten::add.out(%x, %z, 1) : f32[1,8,6,10] -> 0.04, 7
sub: %y = aten::sub.out(%x, %z, 1) : f32[1,8,6,10] -> 0.04, 7
mul: %s = input f32[1,8,1,1] -> 0.01, 9; %y = aten::mul.out(%x, %s) : f32[1,8,6,10] -> 0.04, 7
maximum: %y = aten::maximum.out(%x, %v) : f32[1,8,6,10] -> 0.05, -3
minimum: %y = aten::minimum.out(%x, %v) : f32[1,8,6,10] -> 0.05, -3
neg: %y = aten::neg.out(%x) : f32[1,8,6,10] -> 0.04, 7
abs: %y = aten::abs.out(%x) : f32[1,8,6,10] -> 0.04, 7
exp: %y = aten::exp.out(%x) : f32[1,8,6,10] -> 0.04, 7
log: %y = aten::log.out(%x) : f32[1,8,6,10] -> 0.04, 7
rsqrt: %y = aten::rsqrt.out(%x) : f32[1,8,6,10] -> 0.04, 7
relu: %y = aten::relu.out(%x) : f32[1,8,6,10] -> 0.04, 7
hardswish: %y = aten::hardswish.out(%x) : f32[1,8,6,10] -> 0.04, 7
sigmoid: %y = aten::sigmoid.out(%x) : f32[1,8,6,10] -> 0.00390625, -128
tanh: %y = aten::tanh.out(%x) : f32[1,8,6,10] -> 0.0078125, 0
leaky_relu: %y = aten::leaky_relu.out(%x, 0.1) : f32[1,8,6,10] -> 0.04, 7
prelu: %w = weights [8]; %y = aten::prelu.out(%x, %w) : f32[1,8,6,10] -> 0.04, 7
hardtanh 0 to 6: %y = aten::hardtanh.out(%x, 0, 6) : f32[1,8,6,10] -> 0.04, 7
hardtanh -1 to 1: %y = aten::hardtanh.out(%x, -1, 1) : f32[1,8,6,10] -> 0.04, 7
clamp 0 to 1: %y = aten::clamp.out(%x, 0, 1) : f32[1,8,6,10] -> 0.04, 7
clamp: %y = aten::clamp.out(%x, -2, 3) : f32[1,8,6,10] -> 0.05, -3
softmax: %y = aten::_softmax.out(%x, 1, false) : f32[1,8,6,10] -> 0.00390625, -128
mean: %y = aten::mean.out(%x, [2,3], false, none) : f32[1,8] -> 0.05, -3
sum: %y = aten::sum.IntList_out(%x, [3], true, none) : f32[1,8,6,1] -> 0.05, -3
amax: %y = aten::amax.out(%x, [1], false) : f32[1,6,10] -> 0.05, -3
amin: %y = aten::amin.out(%x, [2], true) : f32[1,8,1,10] -> 0.05, -3
cat: %y = aten::cat.out([%x,%v], 1) : f32[1,16,6,10] -> 0.05, -3
slice: %y = aten::slice_copy.Tensor_out(%x, 3, 2, 7, 1) : f32[1,8,6,5] -> 0.05, -3
permute: %y = aten::permute_copy.out(%x, [0,3,1,2]) : f32[1,10,8,6] -> 0.05, -3
zero padding: %y = aten::constant_pad_nd.out(%x, [1,2], 0) : f32[1,8,6,13] -> 0.05, -3
constant padding: %y = aten::constant_pad_nd.out(%x, [1,2], 1.5) : f32[1,8,6,13] -> 0.05, -3
reflect padding: %y = aten::reflection_pad2d.out(%x, [1,2,2,0]) : f32[1,8,8,13] -> 0.05, -3
upsample_nearest2d: %y = aten::upsample_nearest2d.vec_out(%x, [12,20], none) : f32[1,8,12,20] -> 0.05, -3
upsample_bilinear2d:
  %y = aten::upsample_bilinear2d.vec_out(%x, [12,20], false, none) : f32[1,8,12,20] -> 0.05, -3
rewrite requantize: %y = aten::clone.out(%x, none) : f32[1,8,6,10] -> 0.04, 7
rewrite derived_range: %w = weights [8,8,1,1] along 0
  %c = aten::convolution.out(%x, %w, none, [1,1], [0,0], [1,1], false, [0,0], 1) : f32[1,8,6,10]
  %y = aten::sigmoid.out(%c) : f32[1,8,6,10] -> 0.00390625, -128
rewrite broadcast: %a = input f32[4,1] -> 0.05, 2
  %b = input f32[1,8] -> 0.03, -9
  %y = aten::mul.out(%a, %b) : f32[4,8] -> 0.04, 7
rewrite conv_1d: %s = input f32[1,8,20] -> 0.05, -3
  %w = weights [4,8,3] along 0
  %y = aten::convolution.out(%s, %w, none, [1], [1], [1], false, [0], 1) : f32[1,4,20] -> 0.04, 7
rewrite grouped_conv: %w = weights [6,4,3,3] along 0
  %y = aten::convolution.out(%x, %w, none, [1,1], [0,0], [1,1], false, [0,0], 2) : f32[1,6,4,8] -> 0.04, 7
rewrite depth_multiplier: %w = weights [16,1,3,3] along 0
  %y = aten::convolution.out(%x, %w, none, [1,1], [0,0], [1,1], false, [0,0], 8) : f32[1,16,4,8] -> 0.04, 7
rewrite zero_taps: %w = weights [8,4,2,2] along 1
  %y = aten::convolution.out(%x, %w, none, [2,2], [0,0], [2,2], true, [1,1], 1) : f32[1,4,14,22] -> 0.04, 7
rewrite per_channel_linear: %w = weights [16,5] along 1; %y = aten::mm.out(%m, %w) : f32[3,5] -> 0.04, 7
rewrite addmm_factors: %y = aten::addmm.out(%o, %m, %k, 2, 0.5) : f32[3,5] -> 0.04, 7
rewrite ceil_mode:
  %y, %i = aten::max_pool2d_with_indices.out(%x, [3,3], [2,2], [0,0], [1,1], true) : f32[1,8,3,5], i64[1,8,3,5] -> 0.05, -3
rewrite unbatched_pool: %s = input f32[8,6,10] -> 0.05, -3
  %y, %i = aten::max_pool2d_with_indices.out(%s, [2,2], [], [0,0], [1,1], false) : f32[8,3,5], i64[8,3,5] -> 0.05, -3
rewrite average_by_weights:
  %y = aten::avg_pool2d.out(%x, [3,3], [1,1], [1,1], false, false, none) : f32[1,8,6,10] -> 0.05, -3
rewrite scalar_operand: %y = aten::mul.Scalar_out(%x, 0.7) : f32[1,8,6,10] -> 0.04, 7
rewrite alpha: %y = aten::add.out(%x, %z, 3) : f32[1,8,6,10] -> 0.04, 7
rewrite division: %d = const f32[6,10] random(1, 2, 3); %y = aten::div.out(%x, %d) : f32[1,8,6,10] -> 0.04, 7
rewrite batch_norm: %c = const f32[8] random(1, 0.5, 2)
  %y, %a, %b = aten::_native_batch_norm_legit_no_training.out(%x, %c, %c, %c, %c, 0.1, 1e-05) : f32[1,8,6,10], f32[0], f32[0] -> 0.04, 7
rewrite softmax_axis: %y = aten::_softmax.out(%x, 2, false) : f32[1,8,6,10] -> 0.00390625, -128
rewrite silu: %y = aten::silu.out(%x) : f32[1,8,6,10] -> 0.04, 7
rewrite prelu_by_signs: %w = const f32[8] random(1, -0.5, 0.5)
  %y = aten::prelu.out(%x, %w) : f32[1,8,6,10] -> 0.04, 7
rewrite sum_by_weights: %y = aten::sum.IntList_out(%x, [1], false, none) : f32[1,6,10] -> 0.2, 7
rewrite split: [%a, %b] = aten::split_with_sizes_copy.out(%x, [3,5], 1) : f32[1,3,6,10], f32[1,5,6,10]
  return %a, %b
rewrite select: %y = aten::select_copy.int_out(%x, 2, 4) : f32[1,8,10] -> 0.05, -3
rewrite strided_slice: %y = aten::slice_copy.Tensor_out(%x, 3, 1, 10, 2) : f32[1,8,6,5] -> 0.05, -3
rewrite pixel_shuffle: %y = aten::pixel_shuffle.out(%x, 2) : f32[1,2,12,20] -> 0.05, -3
rewrite negative_padding: %y = aten::constant_pad_nd.out(%x, [-1,2], 0) : f32[1,8,6,11] -> 0.05, -3
rewrite gather: %y = aten::replication_pad2d.out(%x, [1,2,0,0]) : f32[1,8,6,13] -> 0.05, -3
rewrite resample: %y = aten::upsample_bilinear2d.vec_out(%x, [9,7], false, none) : f32[1,8,9,7] -> 0.05, -3
rewrite resample, repeating: %s = input f32[1,2,1,200] -> 0.05, -3
  %y = aten::upsample_bilinear2d.vec_out(%s, [1,600], false, none) : f32[1,2,1,600] -> 0.05, -3
rewrite dilated_pool: %y = aten::max_pool2d.out(%x, [2,3], [1,1], [0,0], [2,2], false) : f32[1,8,4,6] -> 0.05, -3
rewrite sub_pixel: %w = weights [8,4,6,6] along 1
  %y = aten::convolution.out(%x, %w, none, [3,3], [1,1], [1,1], true, [0,0], 1) : f32[1,4,19,31] -> 0.04, 7
rewrite values_only: %y, %i = aten::max.dim_max(%x, 1, false) : f32[1,6,10], i64[1,6,10] -> 0.05, -3
rewrite piecewise_linear: %y = aten::gelu.out(%x, "none") : f32[1,8,6,10] -> 0.03, -120
rewrite softmax_rows: %s = input f32[4100,8] -> 0.05, -3
  %y = aten::_softmax.out(%s, 1, false) : f32[4100,8] -> 0.00390625, -128
rewrite softmax_padding: %y = aten::_softmax.out(%x, 3, false) : f32[1,8,6,10] -> 0.00390625, -128
rewrite log_softmax: %y = aten::_log_softmax.out(%x, 3, false) : f32[1,8,6,10] -> 0.06, 127
rewrite norm: %s = input f32[1,6,16] -> 0.05, -3
  %a = aten::mean.out(%s, [2], true, none) : f32[1,6,1] -> 0.02, 0
  %c = aten::sub.out(%s, %a, 1) : f32[1,6,16] -> 0.05, 0
  %row = aten::view_copy.out(%c, [6,1,16]) : f32[6,1,16]
  %column = aten::view_copy.out(%c, [6,16,1]) : f32[6,16,1]
  %squares = aten::bmm.out(%row, %column) : f32[6,1,1] -> 1, -128
  %floor = aten::clamp.out(%squares, 2, none) : f32[6,1,1] -> 1, -128
  %r = aten::rsqrt.out(%floor) : f32[6,1,1] -> 0.003, -128
  %factor = aten::view_copy.out(%r, [1,6,1]) : f32[1,6,1]
  %y = aten::mul.out(%c, %factor) : f32[1,6,16] -> 0.008, 0
rewrite attention: %q = input f32[2,6,8] -> 0.05, 0; %t = input f32[2,8,6] -> 0.05, 0
  %u = input f32[2,6,8] -> 0.05, 0; %bias = input f32[1,1,6] -> 0.2, 127
  %allowed = input f32[1,1,6] -> 0.00392157, -128
  %a = aten::bmm.out(%q, %t) : f32[2,6,6] -> 0.1, 0
  %b = aten::add.out(%a, %bias, 1) : f32[2,6,6] -> 0.15, 40
  %c = aten::amax.out(%b, [2], true) : f32[2,6,1] -> 0.15, 40
  %d = aten::sub.out(%b, %c, 1) : f32[2,6,6] -> 0.03, 127
  %e = aten::exp.out(%d) : f32[2,6,6] -> 0.00392157, -128
  %p = aten::mul.out(%e, %allowed) : f32[2,6,6] -> 0.00787402, 0
  %s = aten::sum.IntList_out(%p, [2], true, none) : f32[2,6,1] -> 0.024, -128
  %r = aten::rsqrt.out(%s) : f32[2,6,1] -> 0.004, -128
  %inverse = aten::mul.out(%r, %r) : f32[2,6,1] -> 0.004, -128
  %w = aten::bmm.out(%p, %u) : f32[2,6,8] -> 0.1, 0
  %y = aten::mul.out(%w, %inverse) : f32[2,6,8] -> 0.05, 0
rewrite activation, softplus: %a = aten::abs.out(%x) : f32[1,8,6,10] -> 0.025, -128
  %s = aten::sigmoid.out(%a) : f32[1,8,6,10] -> 0.00390625, -128
  %l = aten::log.out(%s) : f32[1,8,6,10] -> 0.003, 127
  %r = aten::relu.out(%x) : f32[1,8,6,10] -> 0.05, -3
  %y = aten::sub.out(%r, %l, 1) : f32[1,8,6,10] -> 0.025, -128
rewrite activation, GELU: %u = aten::mul.Scalar_out(%x, 0.41477) : f32[1,8,6,10] -> 0.014, 0
  %a = aten::mul.out(%u, %u) : f32[1,8,6,10] -> 0.0126, -128
  %b = aten::add.Scalar_out(%a, 3.84736, 1) : f32[1,8,6,10] -> 0.028, -128
  %c = aten::mul.out(%u, %b) : f32[1,8,6,10] -> 0.05, 0
  %s = aten::sigmoid.out(%c) : f32[1,8,6,10] -> 0.00390625, -128
  %y = aten::mul.out(%x, %s) : f32[1,8,6,10] -> 0.03, -120
rewrite quotient, division: %d = aten::clamp.out(%z, 0.5, none) : f32[1,8,6,10] -> 0.03, 9
  %r = aten::rsqrt.out(%d) : f32[1,8,6,10] -> 0.006, -128
  %a = aten::mul.out(%x, %r) : f32[1,8,6,10] -> 0.07, 0
  %y = aten::mul.out(%a, %r) : f32[1,8,6,10] -> 0.1, 0
rewrite quotient, root: %d = aten::clamp.out(%x, 0.05, none) : f32[1,8,6,10] -> 0.05, -3
  %l = aten::log.out(%d) : f32[1,8,6,10] -> 0.02, 25
  %a = aten::mul.Scalar_out(%l, 0.5) : f32[1,8,6,10] -> 0.01, 25
  %y = aten::exp.out(%a) : f32[1,8,6,10] -> 0.01, -128
)";

}  // namespace

std::vector<Sample> operator_samples() {
  std::vector<Sample> samples;
  for (std::string_view rest = kSamples.substr(1); !rest.empty();) {
    size_t end = rest.find('\n');
    while (rest.substr(end).starts_with("\n ")) end = rest.find('\n', end + 1);
    const std::string_view name = rest.substr(0, rest.find(':'));
    const std::string_view sketch = rest.substr(name.size() + 1, end - name.size() - 1);
    std::string text;
    for (const std::string_view value : kCommonValues)
      text += sketch.contains(value.substr(0, 2)) ? value : "";
    samples.push_back({std::string(name), parse_sketch(text.append(sketch)).value()});
    rest.remove_prefix(end + 1);
  }
  return samples;
}

}  // namespace neutrond
