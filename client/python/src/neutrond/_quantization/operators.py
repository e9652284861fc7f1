"""How each ATen operator is quantized. Where it then runs is for the daemon to decide."""

import enum
import math

from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization.editing import operator_name

Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-math.inf, math.inf)


class Kind(enum.Enum):
    WEIGHTED = "has constant weights and an int32 bias"
    FREE = "has a result with a range of its own"
    FIXED = "has a result whose parameters LiteRT prescribes"
    AVERAGE = "has the same parameters on all its tensors, and rounds"
    SELECTION = "has the same parameters on all its tensors, and picks among values"
    MOVEMENT = "is a selection that looks at no value"


_NAMES = {
    # The rewrites leave addcmul only as a factor and an offset for each channel.
    Kind.WEIGHTED: "addcmul conv1d conv2d conv_transpose1d conv_transpose2d linear",
    Kind.FREE: "abs add bmm exp hardsigmoid hardswish leaky_relu log mul neg prelu rsqrt sub sum",
    Kind.FIXED: "_softmax sigmoid softmax tanh",
    Kind.AVERAGE: """
        _adaptive_avg_pool2d adaptive_avg_pool1d adaptive_avg_pool2d avg_pool1d avg_pool2d mean
        upsample_bilinear2d""",
    Kind.SELECTION: """
        amax amin clamp clamp_max clamp_min clip hardtanh max_pool1d max_pool2d maximum minimum relu relu6
        upsample_nearest2d""",
    Kind.MOVEMENT: """
        cat channel_shuffle clone concat concatenate constant_pad_nd contiguous flatten movedim mT narrow
        numpy_T pad permute pixel_shuffle pixel_unshuffle reflection_pad1d reflection_pad2d reshape select
        slice squeeze swapaxes t transpose unflatten unsqueeze""",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}

PICKING = (Kind.SELECTION, Kind.MOVEMENT)
SHARING = (Kind.AVERAGE, *PICKING)

# Scale and zero point.
FIXED_PARAMETERS = {
    "_softmax": (1 / 256, -128),
    "softmax": (1 / 256, -128),
    "sigmoid": (1 / 256, -128),
    "tanh": (1 / 128, 0),
}
_RESULT_BOUNDS: dict[str, Bounds] = {
    "hardsigmoid": (0, 1),
    "sigmoid": (0, 1),
    "softmax": (0, 1),
    "_softmax": (0, 1),
    "tanh": (-1, 1),
}


def kind_of(node: Node) -> Kind | None:
    return _KINDS.get(operator_name(node))


def clamp_bounds(node: Node) -> Bounds | None:
    """For a ReLU, or a clamp between numbers."""
    name = operator_name(node)
    if name in ("relu", "relu6"):
        return (0, 6 if name == "relu6" else math.inf)
    if name not in ("clamp", "clip", "clamp_min", "clamp_max", "hardtanh") or len(node.all_input_nodes) > 1:
        return None
    arguments = named_arguments(node)
    low, high = arguments.get("min", arguments.get("min_val")), arguments.get("max", arguments.get("max_val"))
    return (-math.inf if low is None else low, math.inf if high is None else high)


def result_bounds(node: Node) -> Bounds:
    return _RESULT_BOUNDS.get(operator_name(node)) or clamp_bounds(node) or UNBOUNDED


def fuses_with_producer(node: Node) -> bool:
    return clamp_bounds(node) in ((0, math.inf), (0, 6))


def adds_values(node: Node) -> bool:
    """Whether a selection's result can hold values that its first operand does not."""
    low, high = clamp_bounds(node) or UNBOUNDED
    return len(node.all_input_nodes) > 1 or bool(named_arguments(node).get("value")) or low > 0 or high < 0
