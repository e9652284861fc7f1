"""Chooses each tensor's treatment: whose range it shares, and whether it stays in float."""

import math
from dataclasses import dataclass, field

from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization.channels import Edge
from neutrond._quantization.cost import (
    CYCLES_PER_ELEMENT_WRITTEN,
    CYCLES_PER_MULTIPLY_ACCUMULATE,
    Budget,
    cycles_of,
)
from neutrond._quantization.editing import operator_name, shape_of, size_of
from neutrond._quantization.harm import Loss, find_regions, tensor_losses
from neutrond._quantization.job import Job
from neutrond._quantization.layers import Layer, layers_of
from neutrond._quantization.operators import PICKING, Kind, adds_values
from neutrond._quantization.ranges import Parameters, Ranges, rounded_members
from neutrond._quantization.recurrent import role_of
from neutrond._quantization.scheme import Group, Scheme
from neutrond._quantization.weights import fits_filter, may_have_channel_scales, weight_loss, weight_scales


@dataclass
class Plan:
    scheme: Scheme
    apart: set[Edge]
    parameters: dict[Group, Parameters]
    losses: list[Loss]
    # The layers whose weights have a scale for each channel, and the loss from each layer's weights.
    per_channel: set[Node] = field(default_factory=set)
    weight_losses: dict[Node, float] = field(default_factory=dict)

    def written_as(self, tensor: Node) -> Parameters:
        return self.parameters[self.scheme.group_of(tensor)]

    def read_as(self, source: Node, reader: Node) -> Parameters:
        return self.parameters[self.scheme.operand_group(source, reader)]


def choose(job: Job, *, may_float_layers: bool) -> Plan:
    ranges = Ranges(job)
    while True:
        apart = _worth_keeping_apart(job, ranges)
        scheme = Scheme(job.edit, job.settings, job.stays_in_float, apart)
        parameters = ranges.choose(scheme)
        plan = Plan(scheme, apart, parameters, tensor_losses(job, scheme, parameters))
        regions = [
            r
            for r in find_regions(job, scheme, plan.losses)
            if not r.layers or (may_float_layers and r.is_cheap)
        ]
        if not regions:
            break
        for region in regions:
            job.in_float |= {node: region.reason for node in region.nodes if node not in job.in_float}
    _choose_weight_scales(job, plan)
    return plan


def _worth_keeping_apart(job: Job, ranges: Ranges) -> set[Edge]:
    """Starts with a range for every tensor that can have one, and shares wherever that loses little."""
    joined = Scheme(job.edit, job.settings, job.stays_in_float, ())
    costs = {
        (source, node): cycles
        for node, kind in joined.kinds.items()
        for source in joined.operands(node)
        if (cycles := _cycles_apart(job, source, node, kind))
        and joined.group_of(source) is joined.group_of(node)
    }
    if not costs:
        return set()
    scheme = Scheme(job.edit, job.settings, job.stays_in_float, costs)
    parameters = ranges.choose(scheme)
    loss = sum(min(entry.loss, entry.signal) for entry in tensor_losses(job, scheme, parameters))
    budget = Budget(loss, cycles_of(job.edit, scheme.kinds))
    # The steps of a recurrent layer decide together: none alone would outweigh the others.
    by_role: dict[object, _Pool] = {}
    pools: dict[Group, _Pool] = {}
    for group, own in parameters.items():
        role = role_of(group.tensors[0]) if group.tensors else group
        pools[group] = by_role.setdefault(role, _Pool(own.low, own.high, 0))
        pools[group].gain += sum(gain for _, _, gain in rounded_members(job, scheme, group))
    alike: dict[tuple[str, str], list[Edge]] = {}
    for source, node in costs:
        alike.setdefault((role_of(source), role_of(node)), []).append((source, node))
    apart = set()
    for edges in alike.values():
        first, second = (pools.get(scheme.group_of(tensor)) for tensor in edges[0])
        if first is None or second is None or (first := first.root) is (second := second.root):
            continue
        saved = sum(
            job.statistics[s].gain_through(n) for s, n in edges if scheme.kinds[n] is not Kind.AVERAGE
        )
        both = _Pool(
            min(first.low, second.low), max(first.high, second.high), first.gain + second.gain - saved
        )
        if budget.is_worth(both.loss - first.loss - second.loss, sum(map(costs.__getitem__, edges))):
            apart.update(edges)
        else:
            first.parent = second.parent = both
    return apart


@dataclass
class _Pool:
    """Groups that have been joined."""

    low: float
    high: float
    gain: float
    parent: "_Pool | None" = None

    @property
    def root(self) -> "_Pool":
        pool = self
        while pool.parent:
            pool = pool.parent
        return pool

    @property
    def loss(self) -> float:
        return self.gain * ((self.high - self.low) / 255) ** 2 / 12


def _cycles_apart(job: Job, source: Node, node: Node, kind: Kind) -> float | None:
    """None if the two must share. Both ways of not sharing are rewrites of the daemon."""
    if job.settings.no_rewrites:
        return None
    if kind is Kind.AVERAGE and "upsample" not in operator_name(node):
        written = CYCLES_PER_ELEMENT_WRITTEN * _is_transposed_first(source, node)
        return (CYCLES_PER_MULTIPLY_ACCUMULATE + written) * size_of(source)
    return CYCLES_PER_ELEMENT_WRITTEN * size_of(source) if kind in PICKING and adds_values(node) else None


def _is_transposed_first(source: Node, average: Node) -> bool:
    """A mean that no depthwise filter covers becomes a fully connected layer, on a transposed copy."""
    shape, window = shape_of(source), size_of(source) // size_of(average)
    if operator_name(average) == "mean":
        axes = {axis % max(len(shape), 1) for axis in named_arguments(average).get("dim") or ()}
        if axes != set(range(len(shape) - len(axes), len(shape))):
            return True
    elif "adaptive" not in operator_name(average):
        return False
    return len(shape) > 2 and not fits_filter(window, shape[1])


def _choose_weight_scales(job: Job, plan: Plan) -> None:
    """A linear layer stays one, which absorbs a flatten, unless its rows gain from scales of their own."""

    def loss_of(layer: Layer, per_channel: bool) -> float:
        scales = weight_scales(layer.weights(), per_channel=per_channel)
        statistics = job.statistics
        loss = weight_loss(layer, scales, statistics[layer.source].variances, statistics[layer.node].gains)
        return loss if math.isfinite(loss) else 0.0

    layers = [layer for node, layer in layers_of(job.edit).items() if node in plan.scheme.kinds]
    plan.weight_losses = {layer.node: loss_of(layer, may_have_channel_scales(layer)) for layer in layers}
    budget = Budget(sum(entry.loss for entry in plan.losses) + sum(plan.weight_losses.values()), 1)
    uses: dict[object, list[Layer]] = {}
    for layer in filter(may_have_channel_scales, layers):
        uses.setdefault(job.edit.identity(layer.weight), []).append(layer)
    for tied in uses.values():
        plain = {layer.node: loss_of(layer, False) for layer in tied if layer.is_linear}
        if plain and not budget.is_worth(sum(loss - plan.weight_losses[n] for n, loss in plain.items()), 0):
            plan.weight_losses |= plain
        else:
            plan.per_channel.update(layer.node for layer in tied)
