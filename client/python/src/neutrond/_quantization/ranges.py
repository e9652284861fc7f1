"""Chooses each group's range, for the least loss at the outputs from rounding and clipping together."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fx import Node

from neutrond._quantization.editing import operator_name, shape_of, size_of
from neutrond._quantization.job import Job
from neutrond._quantization.layers import Layer
from neutrond._quantization.operators import Bounds, Kind, clamp_bounds
from neutrond._quantization.ports import LARGEST_WHOLE_SCALE
from neutrond._quantization.scheme import Group, Scheme
from neutrond._quantization.statistics import ROUNDING_NOISE, Statistics
from neutrond._quantization.weights import LARGEST_SCALE, SMALLEST_SCALE

# Ends to try, over the extreme that was seen. Gradients cannot vouch for clipping more than this.
_FRACTIONS = [2 ** (step / 8) for step in range(-16, 13)]
_FEWEST_STEPS_TO_A_BOUND = 8


@dataclass(frozen=True)
class Parameters:
    scale: float
    zero_point: int

    @staticmethod
    def covering(low: float, high: float, *, symmetric: bool = False, least_scale: float = 0) -> "Parameters":
        low, high, least_scale = min(low, 0.0), max(high, 0.0), max(least_scale, SMALLEST_SCALE)
        if symmetric:
            return Parameters(_as_float32(max(-low / 127, high / 127, least_scale)), 0)
        # Both ends must be inside, since a window's end is where its reader stops changing. The lower one
        # is met exactly where that costs little, so that a clamp there needs no operator.
        steps = 255 * -low / (high - low) if low else 0
        below = min(math.floor(steps + 1e-4) if steps > 64 else math.ceil(steps), 255 - int(high > 0))
        scale = max(-low / max(below, 1), high / max(255 - below, 1), least_scale)
        return Parameters(_as_float32(scale), below - 128)

    @property
    def low(self) -> float:
        return (-128 - self.zero_point) * self.scale

    @property
    def high(self) -> float:
        return (127 - self.zero_point) * self.scale

    def quantize(self, values: Tensor) -> Tensor:
        steps = (values * (1 / self.scale)).round_().add_(self.zero_point)
        return steps.clamp_(-128, 127).to(torch.int8)

    def dequantize(self, stored: Tensor) -> Tensor:
        return stored.float().sub_(self.zero_point).mul_(self.scale)


def _as_float32(scale: float) -> float:
    return float(torch.tensor(min(scale, LARGEST_SCALE), dtype=torch.float32))


def constant_parameters(values: Tensor, reader: Node) -> Parameters:
    finite = values.nan_to_num(0.0, 0.0, 0.0)
    symmetric = operator_name(reader) in ("bmm", "prelu")
    return Parameters.covering(float(finite.min()), float(finite.max()), symmetric=symmetric)


def rounded_members(job: Job, scheme: Scheme, group: Group) -> list[tuple[Node, Node | None, float]]:
    """Each tensor that is rounded to the group's steps, the reader if it is for only one, and its gain."""
    members: list[tuple[Node, Node | None, float]] = []
    for tensor in filter(scheme.rounds, group.tensors):
        statistics = job.statistics[tensor]
        readers = [
            user for user in tensor.users if user in scheme.kinds and (tensor, user) not in group.edges
        ]
        # Float readers of a float tensor get it unrounded.
        is_whole = tensor in scheme.kinds or len(readers) == len(tensor.users)
        members.append(
            (tensor, None, statistics.gain if is_whole else sum(map(statistics.gain_through, readers)))
        )
    return members + [
        (tensor, user, job.statistics[tensor].gain_through(user)) for tensor, user in group.edges
    ]


class Ranges:
    """Remembers its searches, since most groups stay the same from one scheme to the next."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._found: dict[Hashable, tuple[float, float]] = {}

    def choose(self, scheme: Scheme) -> dict[Group, Parameters]:
        ends = {group: self._ends(scheme, group) for group in scheme.groups if not group.fixed}
        chosen = {group: Parameters(*group.fixed) for group in scheme.groups if group.fixed}
        chosen |= {group: _parameters_for(group, pair) for group, pair in ends.items()}
        for node in scheme.kinds:
            for group, scale in (
                *_step_for_bound(scheme, node, chosen),
                *_floors(self._job, scheme, node, chosen),
            ):
                if group in ends and scale > chosen[group].scale:
                    chosen[group] = _parameters_for(group, ends[group], scale)
        return chosen

    def _ends(self, scheme: Scheme, group: Group) -> tuple[float, float]:
        gain = sum(gain for _, _, gain in rounded_members(self._job, scheme, group))
        tensors = group.tensors or [tensor for tensor, _ in group.edges]
        members = dict.fromkeys(self._job.statistics[tensor] for tensor in tensors)
        key = (frozenset(members), gain, group.symmetric)
        if key not in self._found:
            self._found[key] = _search(list(members), gain, group.symmetric, self._job.settings.clips)
        lows, highs = zip(self._found[key], *map(self._possible, tensors), strict=True)
        return min(lows), max(highs)

    def _possible(self, tensor: Node) -> Bounds:
        """What calibration need not show: any row of a table, and a mask that masks."""
        edit = self._job.edit
        if operator_name(tensor) == "embedding" and edit.is_constant(tensor.args[0]):
            least, most = edit.evaluate(tensor.all_input_nodes[0]).aminmax()
            return float(least), float(most)
        return self._job.mask_bounds.get(tensor, (0, 0))


def _parameters_for(group: Group, ends: tuple[float, float], least_scale: float = 0) -> Parameters:
    if group.whole:
        ends = max(ends[0], -(2**15)), min(ends[1], 2**15)
    own = Parameters.covering(*ends, symmetric=group.symmetric, least_scale=least_scale)
    if group.whole and own.scale > LARGEST_WHOLE_SCALE:
        return Parameters(float(LARGEST_WHOLE_SCALE), 0)
    return Parameters(float(math.ceil(own.scale)), own.zero_point) if group.whole else own


def _step_for_bound(scheme: Scheme, node: Node, chosen: dict[Group, Parameters]) -> list[tuple[Group, float]]:
    """Many values sit on a clamp's lower bound, so it is a whole number of steps if that costs little."""
    low, _ = clamp_bounds(node) or (0, 0)
    group = scheme.group_of(node)
    steps = math.floor(low / chosen[group].scale) if low > 0 else 0
    return [(group, low / steps)] if steps >= _FEWEST_STEPS_TO_A_BOUND else []


def _search(members: list[Statistics], gain: float, symmetric: bool, clips: bool) -> tuple[float, float]:
    if not all(member.is_finite for member in members):
        return -LARGEST_SCALE, LARGEST_SCALE
    peaks = max(m.extremes[1] for m in members), -min(m.extremes[0] for m in members)
    if not clips or not gain:
        return -peaks[1], peaks[0]
    fractions = torch.tensor(_FRACTIONS, dtype=torch.float64)
    ends, losses = [], []
    for side, peak in enumerate(peaks):
        limit = max(float(member.tails[side].limit.max()) for member in members)
        ends.append((fractions * peak).clamp(max=limit))
        # Members hold the same values, on their way through the group, so each is clipped only once.
        clipping = torch.stack([member.clipping_loss(side, ends[side]) for member in members])
        losses.append(clipping.amax(0))
    high, low = ends[0][:, None], ends[1][None]
    span = 2 * high.maximum(low) if symmetric else high + low
    total = ROUNDING_NOISE * gain * span.square() + losses[0][:, None] + losses[1][None]
    best_high, best_low = divmod(int(total.nan_to_num(math.inf).argmin()), len(fractions))
    return -float(ends[1][best_low]), float(ends[0][best_high])


def _floors(
    job: Job, scheme: Scheme, node: Node, chosen: dict[Group, Parameters]
) -> list[tuple[Group, float]]:
    """The least scales that LiteRT's integer arithmetic takes, with some room. See docs/operators.md."""
    name, result = operator_name(node), scheme.group_of(node)
    if layer := Layer.of(job.edit, node):
        source = chosen[scheme.operand_group(layer.source, node)]
        peak = 255 * source.scale * layer.weights().abs().sum((2, 3)).flatten() + layer.biases().abs()
        return [(result, float(peak.max()) * 2**-27)]
    if name in ("softmax", "_softmax"):
        return [(scheme.operand_group(node.all_input_nodes[0], node), 2**-20)]
    if scheme.kinds[node] is Kind.AVERAGE or name == "sum":
        # With a range of its own it is a layer, and the mean of centred rows has next to no range.
        operand = node.all_input_nodes[0]
        terms = size_of(operand) // size_of(node) if name == "sum" else 1
        return [(result, 255 * chosen[scheme.operand_group(operand, node)].scale * terms * 2**-27)]
    if (bounds := clamp_bounds(node)) and math.isfinite(bounds[1]):
        return [(result, 2**-24)] if bounds in ((0, 6), (0, 1), (-1, 1)) else []
    if name not in ("abs", "add", "bmm", "hardswish", "leaky_relu", "mul", "neg", "prelu", "rsqrt", "sub"):
        return []
    operands = [
        constant_parameters(job.edit.evaluate(source), node)
        if job.edit.is_constant(source)
        else chosen[scheme.operand_group(source, node)]
        for source in node.args
        if isinstance(source, Node)
    ]
    peaks = [max(-operand.low, operand.high) for operand in operands]
    if name == "hardswish":
        return [(result, operands[0].scale / 120)]
    if name == "rsqrt":
        return [(result, operands[0].scale ** -0.5 / 16000)]
    if name == "bmm":
        return [(result, math.prod(peaks) * shape_of(node.all_input_nodes[0])[-1] * 2**-29)]
    return [(result, (math.prod(peaks) if name in ("mul", "prelu") else sum(peaks)) / 31000)]
