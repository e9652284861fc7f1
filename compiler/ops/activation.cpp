#include <algorithm>

#include "compiler/ops/build.h"
#include "compiler/ops/gates.h"
#include "compiler/ops/registry.h"

namespace neutrond::ops {
namespace {

constexpr Rule kSoftmaxChannels{
    .id = "softmax.channels",
    .demand = "The softmax axis has a largest length.",
    .remedy = "Leave the softmax out of the model if only the largest class matters.",
    .limit = &Target::max_softmax_channels};
constexpr Rule kSoftmaxRows{.id = "softmax.rows",
                            .demand = "The product of a softmax's other axes has a limit.",
                            .remedy = "Split the tensor, and apply the softmax to each part.",
                            .limit = &Target::max_softmax_rows};
constexpr Rule kSoftmaxElements{.id = "softmax.elements",
                                .demand = "A softmax has a largest number of elements.",
                                .remedy = "Split the tensor, and apply the softmax to each part.",
                                .limit = &Target::max_softmax_elements};
constexpr Rule kSoftmaxMultiple{.id = "softmax.multiple",
                                .demand = "The length of the softmax axis must be a multiple of 8.",
                                .remedy = "Pad the classes to a multiple of 8, or use SDK 3.2.",
                                .sdks = "3.1.3"};
constexpr Rule kSoftmaxScale{
    .id = "softmax.scale",
    .demand = "The input's scale must be at least 2^-20.",
    .remedy = "Calibrate with data that exercises this layer; its input range is nearly empty.",
    .is_numeric = true};
constexpr Rule kRsqrtScale{
    .id = "rsqrt.scale",
    .demand = "The result's scale, times the square root of the input's, must be at most 1024.",
    .remedy = "Add a larger epsilon first; a calibration value near 0 has made the output range huge.",
    .is_numeric = true};
constexpr Rewrite kSoftmaxAxis{"softmax_axis", "A softmax on an inner axis is transposed to the last one."};

constexpr Quantization kTanhOutput{1.0F / 128, 0};

/// An operator with a fixed output that saturates beyond `reach`, to within one step.
TensorId saturating(Site& site, Code code, Quantization fixed, double reach, double steepest_slope) {
  const double rounding = site.out == fixed ? 0 : fixed.scale;
  const TensorId x =
      site.within(site.argument(0), {{-reach, reach}, (site.slack - rounding) / steepest_slope});
  return finish(site, pointwise(site, code, x, fixed), rounding);
}

TensorId lower_sigmoid(Site& site) { return saturating(site, Code::logistic, kProbability, 5.55, 0.25); }
TensorId lower_tanh(Site& site) { return saturating(site, Code::tanh, kTanhOutput, 2.8, 1); }

TensorId lower_abs(Site& site) {
  const double high = site.out.highest();
  const TensorId x = site.within(site.argument(0), {{-high, high}, site.slack});
  check_ratio(site, site.parameters_of(x).scale, site.out);
  return pointwise(site, Code::abs, x, site.out);
}

TensorId lower_exp(Site& site) { return pointwise(site, Code::exp, site.exact(site.argument(0)), site.out); }
TensorId lower_log(Site& site) { return pointwise(site, Code::log, site.exact(site.argument(0)), site.out); }

TensorId lower_rsqrt(Site& site) {
  require_newer_sdk(site, "RSQRT");
  // LiteRT stops the whole model at a negative input, where PyTorch only gives a NaN.
  const TensorId x = clip(site, site.exact(site.argument(0)), {.low = 0});
  const double largest = 1 / std::sqrt(site.parameters_of(x).scale);
  check_ratio(site, largest, site.out);
  // LiteRT would shift by more than 31 bits.
  if (const double coarseness = site.out.scale / largest; coarseness > 1024) {
    site.refuse(kRsqrtScale, fmt::format("{:.0f}", std::ceil(coarseness)), "1024");
  }
  return pointwise(site, Code::rsqrt, x, site.out);
}

TensorId lower_leaky_relu(Site& site) {
  const double slope = *number_at(site.node, 1);
  const double steepest = std::max(1.0, std::abs(slope));
  const Range range{slope > 0 ? site.out.lowest() / slope : -INFINITY, site.out.highest()};
  const TensorId x = site.within(site.argument(0), {range, site.slack / steepest});
  if (!(steepest < 0x1p20)) return site.malformed(fmt::format("the slope {:g}", slope));
  check_ratio(site, site.parameters_of(x).scale * steepest, site.out);
  return site.add(litert::Pointwise{Code::leaky_relu, static_cast<float>(slope)}, {x}, site.shape_of(x),
                  site.out);
}

TensorId lower_hard_swish(Site& site) { return hard_swish(site, site.argument(0)); }
TensorId lower_silu(Site& site) { return silu(site, site.argument(0)); }

TensorId lower_softmax(Site& site) {
  const int rank = static_cast<int>(site.shape.size());
  const std::optional<int> axis = axis_in(int_at(site.node, 1), rank);
  if (!axis || site.shape_of(site.argument(0)) != site.shape) {
    return site.malformed(fmt::format("axis {} of {}", int_at(site.node, 1), to_text(site.shape)));
  }
  const int64_t channels = site.shape[*axis];
  const int64_t rows = element_count(site.shape) / channels;
  site.at_most(kSoftmaxChannels, static_cast<double>(channels));
  site.at_most(kSoftmaxRows, static_cast<double>(rows));
  site.at_most(kSoftmaxElements, static_cast<double>(rows * channels));
  if (channels % site.target.softmax_channel_multiple != 0) {
    site.refuse(kSoftmaxMultiple, std::to_string(channels), "a multiple of 8");
  }
  if (*axis != rank - 1 && !(rank == 4 && *axis == 1)) site.rewrite(kSoftmaxAxis);

  const TensorId x = with_rank(site, site.exact(site.argument(0)), 2);
  if (const float scale = site.parameters_of(x).scale; scale < 0x1p-20) {
    site.refuse(kSoftmaxScale, fmt::format("{:g}", scale), "2^-20");
  }
  const TensorId y =
      site.add(litert::AlongAxis{Code::softmax, rank == 1 ? 1 : *axis}, {x}, site.shape_of(x), kProbability);
  return finish(site, reshape(site, y, site.shape), kProbability.scale);
}

}  // namespace

Family activation_family() {
  return {"Activations",
          {{"aten::sigmoid", "T", lower_sigmoid, "LOGISTIC", false, kProbability},
           {"aten::tanh", "T", lower_tanh, "TANH", false, kTanhOutput},
           {"aten::_softmax", "Tib", lower_softmax, "SOFTMAX", false, kProbability},
           {"aten::abs", "T", lower_abs, "ABS"},
           {"aten::exp", "T", lower_exp, "EXP"},
           {"aten::log", "T", lower_log, "LOG"},
           {"aten::rsqrt", "T", lower_rsqrt, "RSQRT"},
           {"aten::leaky_relu", "Tn", lower_leaky_relu, "LEAKY_RELU"},
           {"aten::hardswish", "T", lower_hard_swish, "HARD_SWISH, also when decomposed"},
           {"aten::silu", "T", lower_silu, "LOGISTIC and MUL, also when decomposed"}},
          {&kSoftmaxChannels, &kSoftmaxRows, &kSoftmaxElements, &kSoftmaxMultiple, &kSoftmaxScale,
           &kRsqrtScale, &kHardSwishRatio, &kNewerOperator},
          {&kSoftmaxAxis, &kSilu}};
}

}  // namespace neutrond::ops
