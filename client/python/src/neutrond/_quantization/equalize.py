"""Evens out the channels of tensors, by factors that one layer's weights put on and the next one's take off.

With one scale for a tensor, a channel a hundred times smaller than the largest has two or three steps.
"""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization import rewrites
from neutrond._quantization.channels import Edge, ceiling_of, follow_channels, varying_axes
from neutrond._quantization.cost import CYCLES_PER_ELEMENT_WRITTEN, Budget, cycles_of
from neutrond._quantization.editing import operator_name, shape_of, size_of
from neutrond._quantization.entrances import open_entrances
from neutrond._quantization.factors import Term, best_factors
from neutrond._quantization.job import Job
from neutrond._quantization.layers import Layer, affine
from neutrond._quantization.observe import observe
from neutrond._quantization.operators import PICKING, SHARING, kind_of
from neutrond._quantization.statistics import ROUNDING_NOISE
from neutrond._quantization.weights import weight_loss, weight_scales
from neutrond._quantization.windows import SATURATING
from neutrond._units import keep_units

aten = torch.ops.aten

# A smaller gain is within the error of the estimates.
_LEAST_GAIN = 0.1
# A loss above this is for a later step to remove, and must not make all others look small.
_RUINOUS_LOSS = 1e-2


@dataclass(eq=False)
class _Family:
    """Tensors that share channels, and so get their factors together or not at all."""

    tensors: list[Node] = field(default_factory=list)
    takers: list[Layer] = field(default_factory=list)
    # Readers that get a copy without the factors, which costs a depthwise convolution each.
    branches: list[Edge] = field(default_factory=list)


def equalize(job: Job) -> None:
    if open_entrances(job):
        observe(job, for_ranges=False)
    equalizer = _Equalizer(job)
    families, factors = equalizer.families, equalizer.best_factors()
    plain = [equalizer.loss(family, torch.ones_like(factors)) for family in families]
    even = [equalizer.loss(family, factors) + equalizer.loss_in_branches(family) for family in families]
    least = sum(min(*pair, _RUINOUS_LOSS) for pair in zip(plain, even, strict=True))
    budget = Budget(least, cycles_of(job.edit, job.statistics))
    for family, before, after in zip(families, plain, even, strict=True):
        cycles = sum(CYCLES_PER_ELEMENT_WRITTEN * size_of(tensor) for tensor in dict(family.branches))
        if after < (1 - _LEAST_GAIN) * before and (not cycles or budget.is_worth(before - after, cycles)):
            equalizer.apply(family, factors)
    # This folds what follows a branch's start into it, such as the slope of a gate.
    rewrites.rewrite(job.edit, job.settings)


class _Equalizer:
    def __init__(self, job: Job) -> None:
        self._job, self._channels = job, follow_channels(job.edit)
        channels = self._channels
        # One more channel, whose factor is 1, stands for the gate of a tensor that has none.
        self._pinned = torch.cat([channels.pinned, torch.tensor([True])])
        self._numbers = {}
        for node, own in channels.numbers.items():
            gate = channels.gates.get(node)
            other = torch.full_like(own, channels.count) if gate is None else channels.numbers[gate]
            self._numbers[node] = torch.stack([own.flatten(), other.flatten()])
            if not job.statistics[node].is_finite or job.stays_in_float(node):
                self._pinned[self._numbers[node]] = True
        self.families = self._group(self._branches())

    def _branches(self) -> list[Edge]:
        job, numbers = self._job, self._channels.numbers
        gated = [(node.all_input_nodes[0], node) for node in numbers if operator_name(node) == "hardswish"]
        branches = []
        for tensor, reader in self._channels.blocked + gated:
            is_on_npu = reader.op == "output" or (kind_of(reader) and not job.stays_in_float(reader))
            # A norm at the end of a residual stream must not keep the factors from all the sums before it.
            ends_stream = "norm" in operator_name(reader) and _is_sum_on_npu(job, tensor)
            if (is_on_npu or ends_stream) and len(varying_axes(numbers[tensor])) == 1:
                branches.append((tensor, reader))
            else:
                self._pinned[numbers[tensor]] = True
        return [(tensor, reader) for tensor, reader in branches if not self._pinned[numbers[tensor]].all()]

    def _group(self, branches: list[Edge]) -> list[_Family]:
        count = self._channels.count
        labels = torch.arange(count)
        for numbers in self._numbers.values():
            present = labels[numbers[numbers < count]].unique()
            if len(present) > 1:
                labels[torch.isin(labels, present)] = present[0]
        families: dict[int, _Family] = {}
        family_of = {
            node: families.setdefault(int(labels[own[0, 0]]), _Family())
            for node, own in self._numbers.items()
        }
        for node, family in family_of.items():
            family.tensors.append(node)
        for layer in self._channels.takers:
            family_of[layer.source].takers.append(layer)
        for tensor, reader in branches:
            family_of[tensor].branches.append((tensor, reader))
        statistics = self._job.statistics
        return [
            family
            for family in families.values()
            if all(statistics[node].is_finite for node in family.tensors)
        ]

    def best_factors(self) -> Tensor:
        least = self._pinned.double()
        most = torch.where(self._pinned, 1.0, math.inf).double()
        terms = []
        for family in self.families:
            terms += [
                *(self._tensor_term(n) for n in self._rounded(family) if self._takes_factors(n)),
                *filter(None, map(self._weight_term, family.takers)),
            ]
            for node in family.tensors:
                # A ReLU6 stays where it is, so no channel may shrink, or grow past it.
                if (ceiling := ceiling_of(node)) and ceiling < math.inf:
                    numbers, reach = self._numbers[node][0], self._job.statistics[node].reach(0).double()
                    least[numbers] = 1
                    most.scatter_reduce_(0, numbers, (ceiling / reach).clamp(min=1), "amin")
        return best_factors(terms, least, most)

    def _takes_factors(self, node: Node) -> bool:
        return not self._pinned[self._numbers[node]].all()

    def _rounded(self, family: _Family) -> list[Node]:
        # A concatenation counts too, since its operands share its range.
        return [
            node for node in family.tensors if kind_of(node) not in PICKING or len(node.all_input_nodes) > 1
        ]

    def _tensor_term(self, node: Node) -> Term:
        statistics = self._job.statistics[node]
        reaches = torch.stack([statistics.reach(0), statistics.reach(1)]).double()
        return Term(self._numbers[node], 1, reaches, ROUNDING_NOISE * statistics.gains.double())

    def _weight_term(self, layer: Layer) -> Term | None:
        """Takes the columns' sizes to be in the same proportions in every row."""
        weights, statistics = layer.weights().double(), self._job.statistics
        variances = statistics[layer.source].variances.double()
        if weights.shape[2] == 1 or len(variances) == 1:
            return None
        gains = statistics[layer.node].gains.reshape(layer.groups, -1, 1)
        sizes = (gains * weights.square().amax(3)).sum(1).sqrt().flatten()
        # A row's largest weight is some times its typical one, even where the columns are alike.
        noise = ROUNDING_NOISE * 4 * math.log(weights[0, 0].numel() + 1) * weights.shape[3] / layer.groups
        return Term(self._numbers[layer.source], -1, torch.stack([sizes, 0 * sizes]), noise * variances)

    def loss(self, family: _Family, factors: Tensor) -> float:
        statistics, loss = self._job.statistics, 0.0
        for term in map(self._tensor_term, self._rounded(family)):
            own = factors[term.numbers].prod(0)
            loss += float((term.reaches * own).amax(1).sum().square() * (term.gains / own.square()).sum())
        for layer in family.takers:
            own = self._input_factors(layer, factors)
            scales = weight_scales(layer.weights() / own.reshape(layer.groups, 1, -1, 1), per_channel=True)
            variances = statistics[layer.source].variances * own.square()
            loss += weight_loss(layer, scales, variances, statistics[layer.node].gains)
        return loss if math.isfinite(loss) else math.inf

    def loss_in_branches(self, family: _Family) -> float:
        statistics, loss = self._job.statistics, 0.0
        for tensor, reader in family.branches:
            if operator_name(reader) == "hardswish":
                # Its gate has 255 steps between -3 and 3, and matters only there.
                loss += ROUNDING_NOISE * statistics[reader].gain
            else:
                least, most = SATURATING.get(operator_name(reader), (-math.inf, math.inf))
                # By the measure of `loss`, or a branch would seem to gain on the very tensor that it copies.
                low, high = (
                    -float(statistics[tensor].reach(1).max()),
                    float(statistics[tensor].reach(0).max()),
                )
                loss += (
                    ROUNDING_NOISE
                    * (min(high, most) - max(low, least)) ** 2
                    * statistics[tensor].gain_through(reader)
                )
        return loss

    def _input_factors(self, layer: Layer, factors: Tensor) -> Tensor:
        return factors[self._numbers[layer.source]].prod(0).float().expand(shape_of(layer.source)[layer.axis])

    def apply(self, family: _Family, factors: Tensor) -> None:
        job, edit = self._job, self._job.edit
        for layer in family.takers:
            layer.rescale(inputs=1 / self._input_factors(layer, factors))
        for node in family.tensors:
            if node in self._channels.makers and not self._pinned[self._numbers[node][0]].all():
                _scale_result(job, node, factors[self._numbers[node][0]].float())
                job.remedies.setdefault(node, "channels evened out")

        copies: dict[Node, Node] = {}
        for tensor in dict(family.branches):
            numbers = self._channels.numbers[tensor]
            with edit.after(tensor):
                copies[tensor] = affine(edit, tensor, varying_axes(numbers)[0], 1 / factors[numbers])
            job.remedies[copies[tensor]] = "a branch without the channels' factors"
        for tensor, reader in family.branches:
            if operator_name(reader) == "hardswish":
                with edit.before(reader):
                    gate = edit(aten.hardsigmoid.default, copies[tensor])
                # In place, since other families may hold the node.
                reader.target, reader.args = aten.mul.Tensor, (tensor, gate)
            else:
                reader.replace_input_with(tensor, copies[tensor])
            if reader.op == "output":
                keep_units(copies[tensor])


def _is_sum_on_npu(job: Job, tensor: Node) -> bool:
    while kind_of(tensor) in SHARING and len(tensor.users) == 1:
        tensor = tensor.all_input_nodes[0]
    return operator_name(tensor) == "add" and len(tensor.users) == 1 and not job.stays_in_float(tensor)


def _scale_result(job: Job, node: Node, factors: Tensor) -> None:
    edit = job.edit
    if layer := Layer.of(edit, node):
        layer.rescale(outputs=factors)
        return
    arguments = named_arguments(node)
    with edit.before(node):
        for name in ("weight", "bias"):
            if arguments.get(name) is not None:
                arguments[name] = edit(aten.mul.Tensor, arguments[name], edit.constant(factors))
    node.args, node.kwargs = tuple(arguments.values()), {}
