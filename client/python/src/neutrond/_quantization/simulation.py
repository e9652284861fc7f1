"""Runs a form on real values, and rounds about as the finished program will."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten

# The final ranges are this much wider than the probes show.
_ROOM = 1.3


@dataclass
class Simulation:
    """A Call on values, which counts the elements that it writes. `spans` last from one chunk to the next."""

    spans: dict[int, float]
    is_attention: bool
    position: int = 0
    written: int = 0

    def __call__(self, operator: Any, *operands: Any) -> Tensor:
        if operator is aten.bmm.default:
            operands = (rounded(operands[0], float(operands[0].max()) / 127), operands[1])
        result: Tensor = operator(*operands)
        self.written += result.numel() * (operator is not aten.hardtanh.default)
        if operator in (aten.sigmoid.default, aten.tanh.default):
            steps = 256 if operator is aten.sigmoid.default else 128
            return rounded(result, 1 / steps).clamp_(max=1 - 1 / steps)
        if operator is aten.exp.default:
            return rounded(result, float(result.max()) / 127)
        # These keep their operand's steps, or get a narrow window, or fold into a layer.
        is_exact = operator in (aten.amax.default, aten.relu.default, aten.abs.default, aten.sub.Tensor)
        return result if is_exact or isinstance(operands[-1], float) else self.in_own_range(result)

    def in_own_range(self, values: Tensor) -> Tensor:
        low, high = values.aminmax()
        self.position += 1
        span = max(float(high.clamp(min=0) - low.clamp(max=0)), self.spans.get(self.position, 0))
        self.spans[self.position] = span
        # A product's operands have zero point 0, which leaves weights half of the steps.
        return rounded(values, span / 127 if self.is_attention and low >= 0 else span * _ROOM / 255)


def rounded(values: Tensor, step: float) -> Tensor:
    return (values / step).round_().mul_(step) if step > 0 else values
