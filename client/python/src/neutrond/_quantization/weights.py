"""The scales of a layer's weights, and what rounding to them costs."""

import math

import torch
from torch import Tensor

from neutrond._quantization.editing import shape_of
from neutrond._quantization.layers import Layer
from neutrond._quantization.table import LIMITS

# The ends of what the daemon takes for a scale.
SMALLEST_SCALE, LARGEST_SCALE = 2.0**-59, 2.0**59
# Half of int32's range, which leaves the other half to the products.
LARGEST_BIAS = 2**30


def fits_filter(taps: int, channels: int) -> bool:
    """With every SDK release. The NPU rounds the input channels up."""
    return all(
        taps * npu.macs * math.ceil(channels / npu.macs) <= npu.filter_volume for npu in LIMITS.values()
    )


def may_have_channel_scales(layer: Layer) -> bool:
    """They need an axis that holds all channels, and a linear layer must fit a convolution's filter."""
    if layer.is_linear:
        return layer.channels > 1 and fits_filter(1, shape_of(layer.source)[-1])
    return not layer.is_transposed or layer.groups == 1


def weight_scales(weights: Tensor, *, per_channel: bool) -> Tensor:
    """For each output channel, of weights as `Layer.weights` gives them."""
    peaks = weights.abs().amax((2, 3)).flatten()
    return ((peaks if per_channel else peaks.max().expand_as(peaks)) / 127).clamp(min=SMALLEST_SCALE)


def weight_loss(layer: Layer, scales: Tensor, variances: Tensor, gains: Tensor) -> float:
    """From the input channels' variances and the output channels' gains. The bias takes up the mean error."""
    inputs = shape_of(layer.source)[layer.axis]
    terms = torch.Size(shape_of(layer.weight)).numel() // layer.channels
    if terms == 1:
        return 0.0  # A lone weight is its own scale.
    variances = variances if len(variances) == inputs else variances.mean().expand(inputs)
    power = variances.double().reshape(layer.groups, -1).mean(1, keepdim=True) * terms
    return float(((scales.double().square() * gains).reshape(layer.groups, -1) * power).sum()) / 12
