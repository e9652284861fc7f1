#pragma once

#include <string_view>

#include "compiler/npu/limits.h"

// The rules and rewrites that any operator may meet, beyond the hardware's limits.
namespace neutrond::ops {

using npu::kWellFormed;
using npu::Rule;

/// A way onto the NPU that ExecuTorch's own backend does not take from an edge program.
struct Rewrite {
  std::string_view id;
  std::string_view how;
};

inline constexpr Rule kKnownOperator{
    "operator.known", "The NPU must have the operator, or a combination that computes it.",
    "Replace it with an operator from docs/operators.md, or move it to the start or end of the model."};
inline constexpr Rule kNotExcluded{"option.excluded", "The options must not exclude the node.",
                                   "Remove the exclusion."};
inline constexpr Rule kRewritesAllowed{
    "option.rewrites", "A node that needs a rewrite needs rewrites to be on.", "Turn rewrites on."};
inline constexpr Rule kConverterAccepts{
    "converter.refused", "NXP's converter must take the operators that the node becomes.",
    "Exclude the node to save the converter's second run, or try another SDK release."};
inline constexpr Rule kQuantizedInput{
    "quantization.input",
    "Each operand must be quantized to int8 per tensor, or have a range that can be derived.",
    "Use a quantizer that observes this operator's inputs."};
inline constexpr Rule kQuantizedOutput{"quantization.output",
                                       "The result must be quantized to int8 before anything else reads it.",
                                       "Use a quantizer that observes this operator's output."};
inline constexpr Rule kNeighbour{
    "quantization.neighbour",
    "Nodes with no quantization between them run on the NPU together or not at all.",
    "Fix the other node, or quantize the tensor between the two."};
inline constexpr Rule kSameParameters{
    .id = "quantization.consistent",
    .demand = "An int8 tensor must be read with the scale and zero point that it was written with.",
    .remedy = "Quantize the model again; its quantize and dequantize nodes disagree.",
    .is_numeric = true};
inline constexpr Rule kPrecision{
    .id = "quantization.precision",
    .demand = "Rounding the tensors that have no parameters must cost at most two steps of the result.",
    .remedy = "Use a quantizer that observes this operator's inputs.",
    .is_numeric = true};
inline constexpr Rule kScaleRatio{
    .id = "quantization.ratio",
    .demand =
        "An input's scale may be only so many times the output's, or LiteRT's integer arithmetic overflows.",
    .remedy = "Calibrate with data that exercises this layer; its output range is nearly empty.",
    .limit = &Target::max_scale_ratio,
    .is_numeric = true};
inline constexpr Rule kStretch{"quantization.stretch",
                               "Only about 32 nodes in a row may go without quantization between them.",
                               "Use a quantizer that observes more of the tensors between them."};
inline constexpr Rule kResolution{
    .id = "quantization.resolution",
    .demand =
        "A result's steps must not be much finer than those in which the NPU computes it: 1/256 for sigmoid, "
        "softmax and SiLU's gate, 1/128 for tanh, the input's for a resize or a large average, and the "
        "input's times the weights' for a bias.",
    .remedy = "Give the result those steps, or a wider range.",
    .is_numeric = true};
inline constexpr Rule kOvershoot{
    .id = "quantization.overshoot",
    .demand =
        "The largest sum or product that the operands allow may be at most 32000 steps of the result. Beyond "
        "that, LiteRT's vector kernels wrap around.",
    .remedy = "Calibrate with data that exercises this layer; its output range is tiny beside its inputs'.",
    .is_numeric = true};
inline constexpr Rule kStableState{"tensor.state",
                                   "A buffer must not be overwritten between being read and being used.",
                                   "Update the buffer at the end of the method."};
inline constexpr Rule kComputes{"partition.idle",
                                "A partition must compute something, or the converter fails on it.",
                                "Remove the node if it changes nothing, or bring a neighbour onto the NPU."};

inline constexpr Rewrite kRequantize{
    "requantize", "A change of scale or zero point is a 1x1 depthwise convolution with equal weights."};
inline constexpr Rewrite kDerivedRange{
    "derived_range", "A tensor without parameters gets a range that costs at most two steps of the result."};
inline constexpr Rewrite kLogSoftmax{
    "log_softmax", "log_softmax is the distance from the largest element, less LOG of the sum of its EXP."};
inline constexpr Rewrite kBroadcast{"broadcast",
                                    "A broadcast that the NPU lacks is a concatenation of copies."};

}  // namespace neutrond::ops
