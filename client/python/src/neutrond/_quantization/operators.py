"""How each ATen operator is quantized. Where it then runs is for the daemon to decide."""

import enum
import math

from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization.editing import operator_name

# In a node's meta: the range of its input outside which its result no longer changes.
WINDOW_KEY = "neutrond_window"

Window = tuple[float, float]
EVERYTHING: Window = (-math.inf, math.inf)


class Kind(enum.Enum):
    WEIGHTED = "has constant weights and an int32 bias"
    FREE = "observes its result"
    FIXED = "has a result whose parameters LiteRT prescribes"
    SHARED = "has the same parameters on all its tensors"
    MOVEMENT = "is shared, and computes nothing"


_NAMES = {
    Kind.WEIGHTED: "conv1d conv2d conv_transpose1d conv_transpose2d linear",
    Kind.FREE: "abs add bmm exp hardsigmoid hardswish leaky_relu log mul neg prelu relu relu6 rsqrt sub sum",
    Kind.FIXED: "_softmax sigmoid softmax tanh",
    Kind.SHARED: """
        _adaptive_avg_pool2d adaptive_avg_pool1d adaptive_avg_pool2d amax amin avg_pool1d avg_pool2d clamp
        clamp_max clamp_min clip hardtanh max_pool1d max_pool2d maximum mean minimum upsample_bilinear2d
        upsample_nearest2d""",
    Kind.MOVEMENT: """
        _unsafe_view cat channel_shuffle clone concat concatenate constant_pad_nd contiguous dropout
        feature_dropout flatten movedim mT narrow numpy_T pad permute pixel_shuffle pixel_unshuffle
        reflection_pad1d reflection_pad2d reshape select slice squeeze swapaxes t transpose unflatten
        unsqueeze view""",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}

# Scale and zero point.
FIXED_PARAMETERS = {
    "_softmax": (1 / 256, -128),
    "softmax": (1 / 256, -128),
    "sigmoid": (1 / 256, -128),
    "tanh": (1 / 128, 0),
}
_RELU_BOUNDS = ((0, math.inf), (0, 6), (0, 1), (-1, 1))
_WINDOWS: dict[str, Window] = {
    "hardsigmoid": (-3, 3),
    "hardswish": (-3, math.inf),
    "sigmoid": (-6.5, 6.5),
    "tanh": (-3.5, 3.5),
}


def kind_of(node: Node) -> Kind | None:
    return Kind.FREE if _clamp_bounds(node) in _RELU_BOUNDS else _KINDS.get(operator_name(node))


def fuses_with_producer(node: Node) -> bool:
    return _clamp_bounds(node) in _RELU_BOUNDS[:2]


def window_of(user: Node) -> Window:
    """The part of its input's range that a node tells apart."""
    window: Window | None = user.meta.get(WINDOW_KEY)
    return window or _WINDOWS.get(operator_name(user)) or _clamp_bounds(user) or EVERYTHING


def _clamp_bounds(node: Node) -> Window | None:
    name = operator_name(node)
    if name in ("relu", "relu6"):
        return (0, 6 if name == "relu6" else math.inf)
    if name not in ("clamp", "clip", "clamp_min", "clamp_max", "hardtanh") or len(node.all_input_nodes) > 1:
        return None
    arguments = named_arguments(node)
    low, high = arguments.get("min", arguments.get("min_val")), arguments.get("max", arguments.get("max_val"))
    return (-math.inf if low is None else low, math.inf if high is None else high)
