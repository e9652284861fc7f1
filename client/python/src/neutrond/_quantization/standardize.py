"""Evens out in float, beside a layer, the channels that no neighbour's weights can."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fx import Node

from neutrond._quantization.choose import Plan
from neutrond._quantization.extremes import by_channel, extremes
from neutrond._quantization.harm import Region, find_regions
from neutrond._quantization.job import Job
from neutrond._quantization.layers import Layer, affine, tied_layers
from neutrond._quantization.statistics import ROUNDING_NOISE
from neutrond._quantization.weights import SMALLEST_SCALE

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
    # The statistics may have the channels along another axis, or not at all.
    pairs = extremes(job, [(side.tensor, by_channel(side.layer.axis)) for side in sides.values()])
    # Gains are read from the weights, so all are judged before any is changed.
    useful = [
        (side, found)
        for side, pair in zip(sides.values(), pairs, strict=True)
        if (found := _units(job, side, *pair))
    ]
    for side, (centres, radii) in useful:
        node = (_standardize_input if side.is_input else _standardize_result)(job, side.layer, centres, radii)
        job.in_float[node] = side.region.reason
    job.edit.finish()
    return bool(useful)


def _units(job: Job, side: _Side, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor] | None:
    """Each channel's centre and radius, if dividing by them would help."""
    layer = side.layer
    gains = job.statistics[layer.node].gains.double()
    if side.is_input:
        gains = (
            (gains.reshape(layer.groups, -1, 1) * layer.weights().double().square().sum(3)).sum(1).flatten()
        )
    # Padding is 0 in the model's units, and would be the centre in ours.
    may_shift = not side.is_input or not (layer.is_transposed or layer.pads)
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
