#pragma once

#include <optional>

#include "compiler/ops/site.h"

// Activations of the form x * gate(x), which stock ExecuTorch decomposes.
namespace neutrond::ops {

inline constexpr Rule kNewerOperator{.id = "sdk.operator",
                                     .demand = "HARD_SWISH, RSQRT and MIRROR_PAD need SDK 3.2 or later.",
                                     .remedy = "Use SDK 3.2, in the firmware too.",
                                     .sdks = "3.1.3"};
inline constexpr Rule kHardSwishRatio{
    .id = "hardswish.ratio",
    .demand = "The input's scale must be less than 128 times the output's.",
    .remedy = "Calibrate with data that exercises this layer; its output range is nearly empty.",
    .is_numeric = true};
inline constexpr Rewrite kSilu{"silu", "SiLU is LOGISTIC and MUL."};

void require_newer_sdk(Site& site, std::string_view litert_operator);

TensorId hard_swish(Site& site, ValueId x);
TensorId silu(Site& site, ValueId x);

/// Lowers the site's node if it ends a decomposed hardswish or SiLU.
std::optional<TensorId> lower_gated(Site& site);

inline constexpr Quantization kProbability{1.0F / 256, -128};

}  // namespace neutrond::ops
