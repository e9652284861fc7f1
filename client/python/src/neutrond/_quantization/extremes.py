"""A forward pass for the steps that need only a few least and largest values."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.fx import Node

from neutrond._quantization.calibration import spread
from neutrond._quantization.execution import Runner
from neutrond._quantization.job import Job

# A tensor, and what to make of its values, which have a sample axis. Each row of that has its own extremes.
View = tuple[Node, Callable[[Tensor], Tensor]]

# A model gets more than the fewest samples while all its tensors have no more elements than this.
_FEWEST_SAMPLES, _MOST_SAMPLES, _ELEMENTS = 32, 256, 1 << 28


def whole(values: Tensor) -> Tensor:
    return values.reshape(1, -1)


def by_channel(axis: int) -> Callable[[Tensor], Tensor]:
    return lambda values: values.movedim(1 + axis, 0).flatten(1)


def extremes(job: Job, views: Sequence[View]) -> list[tuple[Tensor, Tensor]]:
    found = [(torch.tensor(torch.inf), torch.tensor(-torch.inf))] * len(views)
    if not views:
        return found
    runner = Runner(job.edit)
    positions: dict[Node, list[int]] = {}
    for position, (node, _) in enumerate(views):
        positions.setdefault(node, []).append(position)
    count = min(max(_ELEMENTS // runner.elements, _FEWEST_SAMPLES), _MOST_SAMPLES)
    with torch.no_grad():
        for chunk in runner.chunks(spread(range(len(job.samples)), count)):
            waiting = set(positions)
            for node, values in runner.trace(job.samples.stacked(chunk)):
                for i in positions.get(node, ()):
                    low, high = views[i][1](values).aminmax(dim=1)
                    found[i] = found[i][0].fmin(low), found[i][1].fmax(high)
                waiting.discard(node)
                if not waiting:
                    break
    return found
