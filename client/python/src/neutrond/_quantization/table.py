"""Generated from compiler/ops and compiler/target by build/release/test-bin/operator_tables."""

from typing import NamedTuple


class Limits(NamedTuple):
    macs: int
    filter_volume: int
    softmax_channels: int
    softmax_rows: int
    softmax_elements: int
    softmax_channel_multiple: int


# By SDK release.
LIMITS = {
    (3, 1, 3): Limits(8, 65535, 2040, 4096, 524288, 8),
    (3, 2, 0): Limits(8, 65535, 2040, 4096, 524288, 1),
}
# The first release that takes HARD_SWISH and RSQRT.
NEWER_SDK = (3, 2, 0)
KINDS = {
    "_adaptive_avg_pool2d": "AVERAGE",
    "_softmax": "FIXED",
    "_upsample_nearest_exact1d": "SELECTION",
    "_upsample_nearest_exact2d": "SELECTION",
    "abs": "FREE",
    "adaptive_avg_pool1d": "AVERAGE",
    "adaptive_avg_pool2d": "AVERAGE",
    "add": "FREE",
    "addcmul": "WEIGHTED",
    "amax": "SELECTION",
    "amin": "SELECTION",
    "avg_pool1d": "AVERAGE",
    "avg_pool2d": "AVERAGE",
    "bmm": "FREE",
    "cat": "MOVEMENT",
    "channel_shuffle": "MOVEMENT",
    "clamp": "SELECTION",
    "clamp_max": "SELECTION",
    "clamp_min": "SELECTION",
    "clip": "SELECTION",
    "clone": "MOVEMENT",
    "concat": "MOVEMENT",
    "concatenate": "MOVEMENT",
    "constant_pad_nd": "MOVEMENT",
    "contiguous": "MOVEMENT",
    "conv1d": "WEIGHTED",
    "conv2d": "WEIGHTED",
    "conv_transpose1d": "WEIGHTED",
    "conv_transpose2d": "WEIGHTED",
    "exp": "FREE",
    "expand": "MOVEMENT",
    "flatten": "MOVEMENT",
    "hardsigmoid": "FREE",
    "hardswish": "FREE",
    "hardtanh": "SELECTION",
    "leaky_relu": "FREE",
    "linear": "WEIGHTED",
    "log": "FREE",
    "mT": "MOVEMENT",
    "max_pool1d": "SELECTION",
    "max_pool2d": "SELECTION",
    "maximum": "SELECTION",
    "mean": "AVERAGE",
    "minimum": "SELECTION",
    "movedim": "MOVEMENT",
    "mul": "FREE",
    "narrow": "MOVEMENT",
    "neg": "FREE",
    "numpy_T": "MOVEMENT",
    "pad": "MOVEMENT",
    "permute": "MOVEMENT",
    "pixel_shuffle": "MOVEMENT",
    "pixel_unshuffle": "MOVEMENT",
    "prelu": "FREE",
    "reflection_pad1d": "MOVEMENT",
    "reflection_pad2d": "MOVEMENT",
    "relu": "SELECTION",
    "relu6": "SELECTION",
    "repeat": "MOVEMENT",
    "repeat_interleave": "MOVEMENT",
    "reshape": "MOVEMENT",
    "roll": "MOVEMENT",
    "rsqrt": "FREE",
    "select": "MOVEMENT",
    "sigmoid": "FIXED",
    "slice": "MOVEMENT",
    "softmax": "FIXED",
    "squeeze": "MOVEMENT",
    "sub": "FREE",
    "sum": "FREE",
    "swapaxes": "MOVEMENT",
    "t": "MOVEMENT",
    "tanh": "FIXED",
    "transpose": "MOVEMENT",
    "unflatten": "MOVEMENT",
    "unsqueeze": "MOVEMENT",
    "upsample_bilinear2d": "AVERAGE",
    "upsample_linear1d": "AVERAGE",
    "upsample_nearest1d": "SELECTION",
    "upsample_nearest2d": "SELECTION",
}
# Scale and zero point.
FIXED_PARAMETERS = {
    "_softmax": (0.00390625, -128),
    "sigmoid": (0.00390625, -128),
    "softmax": (0.00390625, -128),
    "tanh": (0.0078125, 0),
}
RESULT_BOUNDS: dict[str, tuple[float, float]] = {
    "_softmax": (0, 1),
    "hardsigmoid": (0, 1),
    "sigmoid": (0, 1),
    "softmax": (0, 1),
    "tanh": (-1, 1),
}
