#pragma once

#include <cstdint>
#include <string_view>

#include "compiler/target/target.h"

namespace neutrond::ops {

/// Something that must hold for a node to run on the NPU. Its sentences are both the reason in a report
/// and the manual.
struct Rule {
  std::string_view id;
  std::string_view demand;
  std::string_view remedy;
  int64_t Target::* limit = nullptr;
  /// The SDK releases that it holds for, if not all.
  std::string_view sdks;
  /// It concerns scales or zero points, so it says nothing about a node that has none.
  bool is_numeric = false;
};

/// A way onto the NPU that ExecuTorch's own backend does not take from an edge program.
struct Rewrite {
  std::string_view id;
  std::string_view how;
};

inline constexpr Rule kKnownOperator{
    .id = "operator.known",
    .demand = "The NPU must have the operator, or a combination that computes it.",
    .remedy =
        "Replace it with an operator from docs/operators.md, or move it to the start or end of the model."};
inline constexpr Rule kWellFormed{
    .id = "operator.form",
    .demand = "The arguments and the shapes must be those of a form that we lower.",
    .remedy = "Use one of the forms in docs/operators.md."};
inline constexpr Rule kNotExcluded{.id = "option.excluded",
                                   .demand = "The options must not exclude the node.",
                                   .remedy = "Remove the exclusion."};
inline constexpr Rule kRewritesAllowed{.id = "option.rewrites",
                                       .demand = "A node that needs a rewrite needs rewrites to be on.",
                                       .remedy = "Turn rewrites on."};
inline constexpr Rule kConverterAccepts{
    .id = "converter.refused",
    .demand = "NXP's converter must take the operators that the node becomes.",
    .remedy = "Exclude the node to save the converter's second run, or try another SDK release."};
inline constexpr Rule kQuantizedInput{
    .id = "quantization.input",
    .demand = "Each operand must be quantized to int8 per tensor, or have a range that can be derived.",
    .remedy = "Use a quantizer that observes this operator's inputs."};
inline constexpr Rule kQuantizedOutput{
    .id = "quantization.output",
    .demand = "The result must be quantized to int8 before anything else reads it.",
    .remedy = "Use a quantizer that observes this operator's output."};
inline constexpr Rule kNeighbour{
    .id = "quantization.neighbour",
    .demand = "Nodes with no quantization between them run on the NPU together or not at all.",
    .remedy = "Fix the other node, or quantize the tensor between the two."};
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
inline constexpr Rule kRank{
    .id = "tensor.rank",
    .demand = "A tensor may have at most 5 axes; 6 in a transpose or a reduction, and 7 in a view.",
    .remedy = "Merge axes with a view first."};
inline constexpr Rule kSize{.id = "tensor.size",
                            .demand = "A tensor must have at least one element, and fewer than 2^31.",
                            .remedy = "Remove the empty tensor, or split the large one."};
inline constexpr Rule kVariable{.id = "tensor.variable",
                                .demand = "Some operand must depend on the model's inputs.",
                                .remedy = "Compute the constant before exporting the model."};
inline constexpr Rule kStableState{
    .id = "tensor.state",
    .demand = "A buffer must not be overwritten between being read and being used.",
    .remedy = "Update the buffer at the end of the method."};
inline constexpr Rule kPorts{.id = "partition.ports",
                             .demand = "A payload has room for only so many inputs, and as many outputs.",
                             .remedy = "Concatenate or split in several stages.",
                             .limit = &Target::max_ports};
inline constexpr Rule kComputes{
    .id = "partition.idle",
    .demand = "A partition must compute something, or the converter fails on it.",
    .remedy = "Remove the node if it changes nothing, or bring a neighbour onto the NPU."};

inline constexpr Rewrite kRequantize{
    "requantize", "A change of scale or zero point is a 1x1 depthwise convolution with equal weights."};
inline constexpr Rewrite kDerivedRange{
    "derived_range", "A tensor without parameters gets a range that costs at most two steps of the result."};
inline constexpr Rewrite kBroadcast{"broadcast",
                                    "A broadcast that the NPU lacks is a concatenation of copies."};

}  // namespace neutrond::ops
