"""What the steps of the quantizer hand on to one another."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from torch import Tensor
from torch.fx import Node

from neutrond._progress import Listener
from neutrond._quantization.calibration import Samples
from neutrond._quantization.editing import Editor
from neutrond._quantization.settings import Settings

if TYPE_CHECKING:
    from neutrond._quantization.statistics import Statistics


@dataclass
class Job:
    edit: Editor
    settings: Settings
    samples: Samples  # Each holds the inputs, and then the state that the float model had before it.
    progress: Listener
    # For each output that is a float tensor: what an error in each element counts for.
    output_weights: list[Tensor | None] = field(default_factory=list)
    # From the last `observe`.
    statistics: dict[Node, "Statistics"] = field(default_factory=dict)
    # Why a node stays in float, and what was done at another, in words for the report.
    in_float: dict[Node, str] = field(default_factory=dict)
    remedies: dict[Node, str] = field(default_factory=dict)
    # The softmaxes whose operand is a sum of scores and a mask.
    masked: set[Node] = field(default_factory=set)
    # The values of the terms that masks add to scores.
    mask_bounds: dict[Node, tuple[float, float]] = field(default_factory=dict)

    def stays_in_float(self, node: Node) -> bool:
        return node in self.in_float or self.settings.excludes(node)
