"""Finds the tensors that int8 cannot hold, by their cost at the outputs, and the nodes around them."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch.fx import Node

from neutrond._quantization.editing import operator_name
from neutrond._quantization.job import Job
from neutrond._quantization.layers import Layer, is_affine, layers_of
from neutrond._quantization.operators import PICKING, Kind, adds_values
from neutrond._quantization.ranges import Parameters, constant_parameters, rounded_members
from neutrond._quantization.scheme import Group, Scheme


@dataclass(frozen=True)
class _Bar:
    least_loss: float
    times_all_others: float


# Float at an end of the program costs a few CPU nodes. Float in its middle also cuts the partition in two.
_AT_AN_END, _INSIDE = _Bar(5e-4, 1), _Bar(2e-3, 4)
# A layer in float takes the CPU a long time, so only a small one goes there, to avoid a ruinous loss.
_FOR_A_LAYER = _Bar(4e-3, 4)
_SMALL_LAYER, _SMALL_SHARE = 4_000_000, 0.1
# Noise over signal, in a tensor that int8 holds well (30 dB) and in one that it barely holds (20 dB).
_SOUND, _BEARABLE = 1e-3, 1e-2
# Gradients promise more where a tensor's effect cancels or saturates, as that of a mask of ones does.
_MOST_SIGNAL = 3.0


@dataclass(frozen=True)
class Loss:
    """From rounding a tensor: for one `reader`, or else for all."""

    tensor: Node
    reader: Node | None
    group: Group
    step: float
    loss: float
    signal: float


@dataclass(frozen=True)
class Region:
    """Nodes that must all be in float for a tensor not to be rounded."""

    nodes: list[Node]
    reason: str
    layers: list[Layer]
    is_cheap: bool
    cause: Loss
    bar: float  # The loss that would do.


def tensor_losses(job: Job, scheme: Scheme, parameters: dict[Group, Parameters]) -> list[Loss]:
    losses = []
    for group, own in parameters.items():
        for tensor, reader, gain in rounded_members(job, scheme, group):
            statistics = job.statistics[tensor]
            loss = gain * own.scale**2 / 12 if statistics.is_finite else math.inf
            if scheme.kinds.get(tensor) is Kind.FIXED and reader is None:
                loss = statistics.fixed_loss
            elif scheme.kinds.get(tensor) is Kind.FREE and reader is None:
                loss += _constant_loss(job, tensor)
            elif tensor in job.mask_bounds:
                # 0 has no error, and what is masked no effect.
                loss = min(loss, statistics.signal)
            signal = min(statistics.signal * (gain / statistics.gain if statistics.gain else 0), _MOST_SIGNAL)
            losses.append(Loss(tensor, reader, group, own.scale, loss, signal))
    return losses


def _constant_loss(job: Job, node: Node) -> float:
    """From rounding a constant operand."""
    name = operator_name(node)
    _, *constants = sorted(node.all_input_nodes, key=job.edit.is_constant)
    if name not in ("add", "sub", "mul") or not constants or not job.edit.is_constant(constants[0]):
        return 0.0
    values = job.edit.evaluate(constants[0])
    if not values.isfinite().all():
        return math.inf
    own = constant_parameters(values, node)
    errors = (own.dequantize(own.quantize(values)) - values).double()
    if name == "mul":
        return job.statistics[node].signal * float(
            torch.where(values == 0, 0, errors / values).square().mean()
        )
    return job.statistics[node].gain * float(errors.square().mean())


def find_regions(job: Job, scheme: Scheme, losses: list[Loss]) -> list[Region]:
    """A deep network loses much through many sound tensors, and float would not help it.

    So a tensor is measured against what all would lose if int8 held each of them well.
    """
    sound, bearable = (sum(min(e.loss, ratio * e.signal) for e in losses) for ratio in (_SOUND, _BEARABLE))
    remaining = sum(min(entry.loss, 1e6) for entry in losses)
    layers = {
        node: layer
        for node, layer in layers_of(job.edit).items()
        if node in scheme.kinds and not is_affine(node)
    }
    affordable = max(
        _SMALL_LAYER, _SMALL_SHARE * sum(layer.multiply_accumulates for layer in layers.values())
    )
    kept = set(layers)
    regions: list[Region] = []
    for entry in sorted(losses, key=lambda entry: -entry.loss):
        if entry.loss <= _AT_AN_END.least_loss:
            break
        if _follows_its_source(job, layers.get(entry.tensor), entry, regions):
            continue
        nodes = _nodes_around(job, scheme, entry)
        inside = [layers[node] for node in nodes if node in layers]
        # Many tensors may be ruinous together, as along a stream with outliers, and none alone.
        is_one_of_many = remaining > 3 * bearable and entry.loss > _BEARABLE * entry.signal
        remaining -= min(entry.loss, 1e6) - min(entry.loss, _BEARABLE * entry.signal)

        def bar(kind: _Bar, is_one_of_many: bool = is_one_of_many) -> float:
            return max(kind.least_loss, 0 if is_one_of_many else kind.times_all_others * sound)

        usual = bar(_AT_AN_END if _is_at_an_end(scheme, nodes) else _INSIDE)
        if nodes and entry.loss > max(usual, _SOUND * entry.signal):
            is_cheap = (
                entry.loss > bar(_FOR_A_LAYER)
                and sum(layer.multiply_accumulates for layer in inside) <= affordable
                and bool(kept - set(nodes))
            )
            kept -= set(nodes) if is_cheap else set()
            regions.append(Region(nodes, _reason(job, entry), inside, is_cheap, entry, usual))
    return regions


def _follows_its_source(job: Job, layer: Layer | None, entry: Loss, regions: list[Region]) -> bool:
    """LiteRT ties a layer's least step to that of its operand, so the operand's remedy is the layer's too."""
    is_mended = layer is not None and any(region.cause.tensor is layer.source for region in regions)
    return is_mended and _is_narrow(job, entry.tensor, entry.step)


def _is_narrow(job: Job, tensor: Node, step: float) -> bool:
    low, high = job.statistics[tensor].extremes
    return high - low < 255 * step / 4


def _nodes_around(job: Job, scheme: Scheme, entry: Loss) -> list[Node]:
    tensor, statistics = entry.tensor, job.statistics[entry.tensor]
    if entry.reader is not None:
        return [entry.reader]
    if tensor in scheme.demanded:
        return []
    is_narrow = partial(_is_narrow, job, step=entry.step)
    if is_narrow(tensor):
        # Its own range would do. It is what it is joined with that int8 cannot hold.
        joints = [n for n in entry.group.tensors if scheme.kinds.get(n) in PICKING and adds_values(n)]
        if joints:
            return joints
    nodes = [tensor] if tensor in scheme.kinds else []
    pending = [tensor]
    while pending:
        source = pending.pop()
        readers = [user for user in source.users if user in scheme.kinds and user not in nodes]
        # A float tensor is rounded only for its int8 readers, so the others take no part in its loss.
        gains = {
            user: job.statistics[source].gain_through(user)
            for user in source.users
            if source in scheme.kinds or user in scheme.kinds
        }
        for reader in readers:
            if not statistics.is_finite or gains[reader] >= max(gains.values()) / 16:
                nodes.append(reader)
                # What picks only the small values hands on a tensor that int8 may well hold.
                if scheme.kinds[reader] in PICKING and (is_narrow(tensor) or not is_narrow(reader)):
                    pending.append(reader)
    return nodes


def _is_at_an_end(scheme: Scheme, nodes: list[Node]) -> bool:
    def reaches_npu(step: str) -> bool:
        pending, seen = list(nodes), set(nodes)
        while pending:
            for other in getattr(pending.pop(), step):
                if other not in seen and other in scheme.kinds:
                    if scheme.kinds[other] is not Kind.MOVEMENT:
                        return True
                    seen.add(other)
                    pending.append(other)
        return False

    return not reaches_npu("all_input_nodes") or not reaches_npu("users")


def _reason(job: Job, entry: Loss) -> str:
    statistics = job.statistics[entry.tensor]
    if not math.isfinite(entry.loss):
        return f"{entry.tensor.name} holds infinities, as under a mask, and int8 has none"
    low, high = statistics.extremes
    decibels = max(-10 * math.log10(entry.loss), 0)
    return f"int8 cannot hold {entry.tensor.name}, from {low:.3g} to {high:.3g} (about {decibels:.0f} dB)"
