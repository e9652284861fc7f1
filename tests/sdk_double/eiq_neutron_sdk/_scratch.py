"""How much scratch memory the double asks for."""

import math

from ._behaviour import BEHAVIOUR
from ._litert import Model, Operator, Tensor

FIXED_BYTES = 4096
FOLDED = {"RESHAPE", "PAD", "PADV2", "RELU"}


def breadth_first(operators: list[Operator]) -> list[Operator]:
    """The worst order for bands: each layer runs on all of them before the next does."""
    depths: dict[Tensor, int] = {}
    for op in operators:
        depths[op.outputs[0]] = 1 + max(depths.get(tensor, 0) for tensor in op.inputs)
    return sorted(operators, key=lambda op: depths[op.outputs[0]])


def scratch_bytes(model: Model) -> int:
    if not BEHAVIOUR.order:
        return FIXED_BYTES
    operators = breadth_first(model.operators) if BEHAVIOUR.order == "breadth_first" else model.operators
    homes: dict[Tensor, Tensor] = {}
    lives: dict[Tensor, list[int]] = {}
    for time, op in enumerate(operators):
        if op.name in FOLDED:
            homes[op.outputs[0]] = homes.get(op.inputs[0], op.inputs[0])
        else:
            lives[op.outputs[0]] = [time]
        for tensor in op.inputs:
            lives.get(homes.get(tensor, tensor), []).append(time)
    for port in model.outputs:
        lives.pop(homes.get(port, port), None)
    levels = [0] * len(operators)
    for tensor, times in lives.items():
        for time in range(times[0], times[-1] + 1):
            levels[time] += math.prod(tensor.shape)
    return math.ceil(BEHAVIOUR.scratch_factor * max(levels))
