"""Masks in int8: a masked position gets exactly no weight."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization.editing import Editor, downstream_of, is_float, operator_name, shape_of
from neutrond._quantization.expansion import may_expand
from neutrond._quantization.extremes import View, extremes, whole
from neutrond._quantization.job import Job
from neutrond._quantization.layers import layers_of
from neutrond._quantization.operators import kind_of

aten = torch.ops.aten

# What any finite fill counts as. Beside a mask below `_ABSORBING`, float32 loses the score.
MASKED, _ABSORBING = -1e30, -1e7
# This far below its row's largest, a score has no weight in int8.
MARGIN = 8
_MOST_HIDDEN = 4
_REASON = "it computes an attention mask, whose values int8 cannot hold"


@dataclass(frozen=True)
class Fill:
    """`tensor`, but for `value` wherever the condition is `when`."""

    tensor: Node
    value: float
    condition: Node
    when: bool

    def positions(self, edit: Editor, *, filled: bool) -> Node:
        return self.condition if filled == self.when else edit(aten.logical_not.default, self.condition)


def fill_of(edit: Editor, node: Node) -> Fill | None:
    """Of a masked_fill or a where with one number."""
    name = operator_name(node)
    if name not in ("masked_fill", "where") or not is_float(node):
        return None
    if name == "where":
        condition, value, tensor = named_arguments(node).values()
    else:
        tensor, condition, value = named_arguments(node).values()
    when = is_float(tensor) and not edit.is_constant(tensor)
    tensor, value = (tensor, value) if when else (value, tensor)
    if edit.is_constant(value) and len(values := edit.evaluate(value).unique()) == 1:
        value = values.item()
    is_fill = is_float(tensor) and not edit.is_constant(tensor) and isinstance(value, int | float)
    return Fill(tensor, value, condition, when) if is_fill else None


def multiply_for_zeros(job: Job) -> None:
    """Zeros that a mask fills into an activation become a product with 0 or 1, which the NPU runs."""
    edit = job.edit
    computed = downstream_of(edit, layers_of(edit))
    fills = {node: fill for node in computed if may_expand(job, node) and (fill := fill_of(edit, node))}
    fills = {node: fill for node, fill in fills.items() if fill.value == 0 and fill.condition not in computed}

    def sizes(values: Tensor) -> Tensor:
        return whole(values.abs().nan_to_num(math.inf, math.inf))

    found = extremes(job, [(tensor, sizes) for node, fill in fills.items() for tensor in (fill.tensor, node)])
    largest = {node: (found[2 * i][1], found[2 * i + 1][1]) for i, node in enumerate(fills)}
    for node in [node for node in edit.graph.nodes if node in fills]:
        # Where the zeros hide NaN or huge values, these would set the range.
        if largest[node][0] <= _MOST_HIDDEN * largest[node][1] < math.inf and (fill := fill_of(edit, node)):
            with edit.before(node):
                kept = edit(aten.to.dtype, fill.positions(edit, filled=False), torch.float32)
                edit.replace(node, edit(aten.mul.Tensor, fill.tensor, kept))
    edit.finish()


def ancestors(edit: Editor, nodes: list[Node], *, only_float: bool = False) -> set[Node]:
    """With the nodes themselves, and without constants."""
    found: set[Node] = set()
    while nodes:
        node = nodes.pop()
        if node not in found and not edit.is_constant(node) and (is_float(node) or not only_float):
            found.add(node)
            nodes += node.all_input_nodes
    return found


class Masks:
    """Splits each gathered mask, in float, into a bounded term for the scores and a factor of 0 or 1."""

    def __init__(self, job: Job) -> None:
        self._job = job
        softmaxes = [node for node in job.edit.graph.nodes if node in job.masked and may_expand(job, node)]
        views: list[View] = []
        for softmax in softmaxes:
            total, axis = softmax.all_input_nodes[0], named_arguments(softmax)["dim"]
            axis = axis % len(shape_of(softmax)) + 1
            views += [(total.all_input_nodes[0], whole), (total, partial(_largest_of_rows, axis))]
        found = [(float(low), float(high)) for low, high in extremes(job, views)]
        # One for all, so that the layers of a model share their mask.
        self._depth = MARGIN + 1.5 * max((high - low for low, high in found[::2]), default=0)
        self._hides_rows = {
            softmax: not best[0] > scores[0] - MARGIN
            for softmax, scores, best in zip(softmaxes, found[::2], found[1::2], strict=True)
        }
        self._made: dict[Node, tuple[Node, Node]] = {}

    def hides_some(self, softmax: Node) -> bool:
        """False for a constant that is only a bias, such as one for relative positions."""
        if softmax not in self._hides_rows:
            return False
        edit, mask = self._job.edit, softmax.all_input_nodes[0].all_input_nodes[1]
        return not edit.is_constant(mask) or float(edit.evaluate(mask).min()) <= -self._depth

    def split(self, softmax: Node) -> tuple[Node, Node]:
        """Adds the masked scores, and the factor for their powers."""
        edit = self._job.edit
        scores, mask = softmax.all_input_nodes[0].all_input_nodes
        if self._hides_rows[softmax]:
            # A row that is masked whole is as one that is not, but for the scores that float32 has lost.
            axis = named_arguments(softmax)["dim"] % len(shape_of(softmax)) - len(shape_of(softmax))
            ranked = edit.reshape(mask, [1] * (-axis - len(shape_of(mask))) + shape_of(mask))
            finite = edit(aten.clamp.default, ranked, MASKED)
            best = edit(aten.amax.default, finite, [axis], True)
            scores = edit(aten.mul.Tensor, scores, self._above(best, _ABSORBING))
            is_infinite = edit(aten.eq.Scalar, ranked, -math.inf)
            mask = edit(aten.masked_fill.Scalar, edit(aten.sub.Tensor, finite, best), is_infinite, MASKED)
        if mask not in self._made:
            self._made[mask] = edit(aten.clamp.default, mask, -self._depth), self._above(mask, -self._depth)
            for node in filter(kind_of, ancestors(edit, [self._made[mask][0]], only_float=True)):
                self._job.in_float.setdefault(node, _REASON)
            self._job.mask_bounds[self._made[mask][0]] = (-self._depth, 0)
        term, factor = self._made[mask]
        return edit(aten.add.Tensor, scores, term), factor

    def _above(self, tensor: Node, bound: float) -> Node:
        edit = self._job.edit
        return edit(aten.to.dtype, edit(aten.gt.Scalar, tensor, bound), torch.float32)


def _largest_of_rows(axis: int, scores: Tensor) -> Tensor:
    """A row of nothing but minus infinity gives zeros as it is, so it does not count."""
    return whole(scores.amax(axis).nan_to_num(neginf=math.inf))
