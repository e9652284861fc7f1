"""Evens out in float, beside a layer, the channels that no neighbour's weights can."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization.calibration import spread
from neutrond._quantization.choose import Plan
from neutrond._quantization.execution import Runner
from neutrond._quantization.harm import Region, find_regions
from neutrond._quantization.job import Job
from neutrond._quantization.layers import Layer, affine, tied_layers
from neutrond._quantization.statistics import ROUNDING_NOISE
from neutrond._quantization.weights import SMALLEST_SCALE

_MOST_SAMPLES = 256
# If the loss stays above the bar, it must at least fall this much.
_LEAST_GAIN = 4


@dataclass
class _Side:
    layer: Layer
    is_input: bool
    region: Region

    @property
    def tensor(self) -> Node:
        return self.layer.source if self.is_input else self.layer.node


def standardize(job: Job, plan: Plan) -> bool:
    """Returns whether it changed the graph."""
    tied = tied_layers(job.edit)
    sides = {
        (layer.node, is_input): _Side(layer, is_input, region)
        for region in reversed(find_regions(job, plan.scheme, plan.losses))
        for layer in region.layers
        for is_input in [layer.node is not region.cause.tensor]
        if layer.node not in tied and job.statistics[region.cause.tensor].is_finite
    }
    extremes = _extremes(job, list(sides.values())) if sides else []
    # Gains are read from the weights, so all are judged before any is changed.
    useful = [
        (side, found)
        for side, pair in zip(sides.values(), extremes, strict=True)
        if (found := _units(job, side, *pair))
    ]
    for side, (centres, radii) in useful:
        node = (_standardize_input if side.is_input else _standardize_result)(job, side.layer, centres, radii)
        job.in_float[node] = side.region.reason
    job.edit.finish()
    return bool(useful)


def _extremes(job: Job, sides: list[_Side]) -> list[tuple[Tensor, Tensor]]:
    """Of each channel of the layer. The statistics may have them along another axis, or not at all."""
    runner = Runner(job.edit)
    found = [(torch.tensor(torch.inf), torch.tensor(-torch.inf))] * len(sides)
    with torch.no_grad():
        for chunk in runner.chunks(spread(range(len(job.samples)), _MOST_SAMPLES)):
            for node, values in runner.trace(job.samples.stacked(chunk)):
                for i, side in enumerate(sides):
                    if side.tensor is node:
                        low, high = values.movedim(1 + side.layer.axis, 0).flatten(1).aminmax(dim=1)
                        found[i] = found[i][0].minimum(low), found[i][1].maximum(high)
    return found


def _units(job: Job, side: _Side, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor] | None:
    """Each channel's centre and radius, if dividing by them would help."""
    layer = side.layer
    gains = job.statistics[layer.node].gains.double()
    if side.is_input:
        gains = (
            (gains.reshape(layer.groups, -1, 1) * layer.weights().double().square().sum(3)).sum(1).flatten()
        )
    # Padding is 0 in the model's units, and would be the centre in ours.
    padding = named_arguments(layer.node).get("padding", [0])
    may_shift = not side.is_input or (not layer.is_transposed and (padding == "valid" or not any(padding)))
    centres = (low + high) / 2 if may_shift else torch.zeros_like(low)
    radii = (high - centres).maximum(centres - low)
    loss = 4 * ROUNDING_NOISE * float((gains * radii.double().square()).sum())
    region = side.region
    # What weight decay has left of a channel is too small to divide by.
    is_alive = radii > SMALLEST_SCALE
    if not is_alive.any() or (
        loss > region.bar and ((region.is_cheap and loss > 0.1) or loss > region.cause.loss / _LEAST_GAIN)
    ):
        return None
    # A constant channel keeps a range in which it may yet move a little.
    return centres, torch.where(is_alive, radii, radii[is_alive].min().maximum(centres.abs() / 64))


def _standardize_input(job: Job, layer: Layer, centres: Tensor, radii: Tensor) -> Node:
    edit, source = job.edit, layer.source
    with edit.before(layer.node):
        node = affine(edit, source, layer.axis, 1 / radii, -centres / radii)
    layer.shift((layer.weights().double().sum(3) * centres.reshape(layer.groups, 1, -1)).sum(2).flatten())
    layer.rescale(inputs=radii)
    layer.node.replace_input_with(source, node)
    return node


def _standardize_result(job: Job, layer: Layer, centres: Tensor, radii: Tensor) -> Node:
    edit, readers = job.edit, list(layer.node.users)
    layer.shift(-centres)
    layer.rescale(outputs=1 / radii)
    with edit.after(layer.node):
        node = affine(edit, layer.node, layer.axis, radii, centres)
    for reader in readers:
        reader.replace_input_with(layer.node, node)
    return node
