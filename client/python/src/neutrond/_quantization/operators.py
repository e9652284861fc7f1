"""How each ATen operator is quantized. Where it then runs is for the daemon to decide."""

import enum
import math

from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization import table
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


_KINDS = {name: Kind[kind] for name, kind in table.KINDS.items()}

PICKING = (Kind.SELECTION, Kind.MOVEMENT)
SHARING = (Kind.AVERAGE, *PICKING)

FIXED_PARAMETERS = table.FIXED_PARAMETERS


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
    return table.RESULT_BOUNDS.get(operator_name(node)) or clamp_bounds(node) or UNBOUNDED


def fuses_with_producer(node: Node) -> bool:
    return clamp_bounds(node) in ((0, math.inf), (0, 6))


def adds_values(node: Node) -> bool:
    """Whether a selection's result can hold values that its first operand does not."""
    low, high = clamp_bounds(node) or UNBOUNDED
    return len(node.all_input_nodes) > 1 or bool(named_arguments(node).get("value")) or low > 0 or high < 0
