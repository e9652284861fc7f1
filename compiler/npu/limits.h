#pragma once

#include <string>
#include <string_view>

#include "common/base/error.h"
#include "compiler/npu/network.h"
#include "compiler/target/target.h"

// The hardware's limits. Lowering and the verifier both ask here, so they cannot disagree.
namespace neutrond::npu {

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

inline constexpr Rule kWellFormed{"operator.form",
                                  "The arguments and the shapes must be those of a form that we lower.",
                                  "Use one of the forms in docs/operators.md."};
inline constexpr Rule kRank{
    "tensor.rank",
    "A tensor may have at most 5 axes; 6 in a transpose, a reduction or a linear layer, and 7 in a view.",
    "Merge axes with a view first."};
inline constexpr Rule kSize{"tensor.size", "A tensor must have at least one element, and fewer than 2^31.",
                            "Remove the empty tensor, or split the large one."};
inline constexpr Rule kVariable{"tensor.variable", "Some operand must depend on the model's inputs.",
                                "Compute the constant before exporting the model."};
inline constexpr Rule kPorts{"partition.ports",
                             "A payload has room for only so many inputs, and as many outputs.",
                             "Concatenate or split in several stages.", &Target::max_ports};
inline constexpr Rule kNewerOperator{"sdk.operator",
                                     "HARD_SWISH, RSQRT and MIRROR_PAD need SDK 3.2 or later.",
                                     "Use SDK 3.2, in the firmware too.", nullptr, "3.1.3"};
inline constexpr Rule kConvWindow{"conv.window",
                                  "A convolution's kernel, stride and dilation have a largest size.",
                                  "Use a smaller kernel, stride or dilation.", &Target::max_window};
inline constexpr Rule kFilterVolume{
    "weights.volume",
    "A filter's height, times its width, times the input channels rounded up to 8, has a limit.",
    "Use a smaller kernel or fewer channels, or split the layer in two.", &Target::max_filter_volume};
inline constexpr Rule kFilterDefect{
    "conv.defect",
    "The converter fails on a 4096x1 kernel and on a 32x24 kernel over 80 channels; if transposed, on "
    "any kernel of length 4096 and on a 16x8x32x64 input (NXP's tickets AIR-14679 and AIR-14853).",
    "Change the kernel or the batch size.", nullptr, "3.1.3, 3.2"};
inline constexpr Rule kTransposedStride{"conv.transposed_stride",
                                        "A transposed convolution has a largest stride.", "Turn rewrites on.",
                                        &Target::max_transposed_stride};
inline constexpr Rule kTransposedChannels{
    "conv.transposed_channels", "Each group of a transposed convolution needs two or more input channels.",
    "Turn rewrites on."};
inline constexpr Rule kPoolWindow{"pool.window",
                                  "A pool's stride, and an average pool's kernel, have a largest size.",
                                  "Pool in two stages.", &Target::max_window};
inline constexpr Rule kBmmZeroPoints{.id = "bmm.zero_point",
                                     .demand = "Both operands of a bmm must have zero point 0.",
                                     .remedy = "Quantize the operands symmetrically.",
                                     .is_numeric = true};
inline constexpr Rule kSoftmaxChannels{
    "softmax.channels", "The softmax axis has a largest length.",
    "Leave the softmax out of the model if only the largest class matters.", &Target::max_softmax_channels};
inline constexpr Rule kSoftmaxRows{"softmax.rows", "The product of a softmax's other axes has a limit.",
                                   "Turn rewrites on, which allow 64 times as many, or split the tensor.",
                                   &Target::max_softmax_rows};
inline constexpr Rule kSoftmaxElements{"softmax.elements", "A softmax has a largest number of elements.",
                                       "Turn rewrites on, which allow 64 times as many, or split the tensor.",
                                       &Target::max_softmax_elements};
inline constexpr Rule kSoftmaxMultiple{"softmax.multiple",
                                       "The length of the softmax axis must be a multiple of 8.",
                                       "Turn rewrites on, or use SDK 3.2.", nullptr, "3.1.3"};
inline constexpr Rule kPreluSize{
    "prelu.defect", "PRELU gives wrong values on large tensors (NXP's ticket AIR-14737).",
    "Turn rewrites on, or use leaky_relu.", &Target::max_prelu_elements, "3.1.3, 3.2"};
inline constexpr Rule kResizeFactor{"resize.factor",
                                    "Height and width must each grow by exactly 1, 2, 4 or 8; with "
                                    "`align_corners`, the gaps between pixels must.",
                                    "Turn rewrites on."};

/// Checks steps against a target. Each check that returns a bool says whether its rules hold.
class Checker {
 public:
  explicit Checker(const Target& target) : target(target) {}
  virtual ~Checker() = default;

  const Target& target;
  /// The first broken rule, unless a subclass records them.
  std::optional<std::string> violation;

  void refuse(const Rule& rule, const std::string& seen, const std::string& limit = {}) {
    record(rule, seen, limit);
  }
  bool at_most(const Rule& rule, double seen);
  bool check_size(const Shape& shape);
  /// For a convolution over an [N,C,H,W] input.
  bool check_kernel(Code code, const Shape& input, const Window& window);
  void check(const Tensors& tensors, const Step& step);

  bool takes(Code code) const { return info_of(code).since <= target.rules; }
  /// Asks without refusing.
  bool takes_kernel(Code code, const Shape& input, const Window& window) const {
    return Checker(target).check_kernel(code, input, window);
  }

 protected:
  virtual void record(const Rule& rule, const std::string& seen, const std::string& limit);
};

/// Whether LiteRT's resize operators may take an axis from one size to another.
bool is_resize_factor(int64_t from, int64_t to, bool align_corners);

/// Checks what every pass and the writer rely on: each tensor is written once and before it is read, every
/// step's operands, attributes and result fit each other, and no rule above is broken. It takes linear time.
Result<> verify(const Network& network, const Target& target);

}  // namespace neutrond::npu
