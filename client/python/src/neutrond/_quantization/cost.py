"""Whether a remedy is worth the NPU's time. Losses are noise powers, relative to the output's power."""

from collections.abc import Iterable
from dataclasses import dataclass

from torch.fx import Node

from neutrond._quantization.cycles import CYCLES_PER_ELEMENT_WRITTEN as CYCLES_PER_ELEMENT_WRITTEN
from neutrond._quantization.cycles import CYCLES_PER_MULTIPLY_ACCUMULATE as CYCLES_PER_MULTIPLY_ACCUMULATE
from neutrond._quantization.editing import Editor, is_float, size_of
from neutrond._quantization.layers import Layer
from neutrond._quantization.operators import PICKING, kind_of

# A model this close to float (30 dB) is healthy, and pays for nothing.
HEALTHY_LOSS = 1e-3
# Less than this share of the loss is within the error of the estimates.
_LEAST_SHARE = 0.003


def cycles_of(edit: Editor, nodes: Iterable[Node]) -> float:
    cycles = 1.0
    for node in filter(is_float, nodes):
        if edit.is_constant(node):
            continue
        if layer := Layer.of(edit, node):
            cycles += CYCLES_PER_MULTIPLY_ACCUMULATE * layer.multiply_accumulates
        if node.op == "call_function" and kind_of(node) not in PICKING:
            cycles += CYCLES_PER_ELEMENT_WRITTEN * size_of(node)
    return cycles


@dataclass(frozen=True)
class Budget:
    """The model's loss with every remedy, and its time with none."""

    loss: float
    cycles: float

    def is_worth(self, gain: float, cycles: float) -> bool:
        """One percent more time must buy one percent less noise."""
        share = max(cycles / self.cycles, _LEAST_SHARE)
        return self.loss + gain > HEALTHY_LOSS and gain > share * max(self.loss, HEALTHY_LOSS)
