"""Takes the masks out of a softmax's scores, however they were put in."""

import functools
import math
from dataclasses import dataclass, field

import torch
from torch.fx import Node, map_arg

from neutrond._checks import named_arguments
from neutrond._quantization.attention import SOFTMAXES
from neutrond._quantization.editing import (
    Editor,
    downstream_of,
    is_float,
    is_repeatable,
    operator_name,
    shape_of,
    size_of,
)
from neutrond._quantization.expansion import may_expand
from neutrond._quantization.extremes import extremes, whole
from neutrond._quantization.folding import as_affine
from neutrond._quantization.job import Job
from neutrond._quantization.layers import along, is_affine, layers_of
from neutrond._quantization.masks import MARGIN, MASKED, ancestors, fill_of
from neutrond._quantization.operators import Bounds

aten = torch.ops.aten

# A score is never as low as this, so filling it in is masking.
_HIGHEST_FILL = -1e3
# Nor is a mask that masks anything as small as this.
_MILDEST_MASK = 64


def gather_masks(job: Job) -> None:
    """Makes each softmax's operand `scores + mask`, with any factor on the operand of the scores' product."""
    edit = job.edit
    softmaxes = [n for n in edit.graph.nodes if operator_name(n) in SOFTMAXES and may_expand(job, n)]
    if not softmaxes:
        return
    for softmax in softmaxes:
        _drop_shift(softmax)
    edit.graph.eliminate_dead_code()
    computed, seen = _find_activations(job)
    for softmax in softmaxes:
        with edit.before(softmax):
            _Gatherer(job, softmax, computed, seen).run()
    if job.masked:
        _merge_equal_masks(job)
    edit.finish()


def _drop_shift(softmax: Node) -> None:
    """softmax(x - x.amax(...)) is softmax(x)."""
    shifted = softmax.all_input_nodes[0]
    if operator_name(shifted) == "sub" and len(shifted.all_input_nodes) == 2 and shape_of(shifted):
        scores, largest = shifted.all_input_nodes
        shape = [1] * (len(shape_of(shifted)) - len(shape_of(largest))) + shape_of(largest)
        is_shift = operator_name(largest) in ("amax", "max") and largest.args[0] is scores
        if is_shift and shape[named_arguments(softmax)["dim"]] == 1:
            softmax.update_arg(0, scores)


def _find_activations(job: Job) -> tuple[set[Node], dict[Node, Bounds]]:
    """The tensors that are no masks, and the extremes of those that something is filled into."""
    edit = job.edit
    nodes = [node for node in edit.graph.nodes if is_float(node) and not edit.is_constant(node)]
    layers = [node for node in layers_of(edit) if not is_affine(node)]
    layers += [node for node in nodes if operator_name(node) == "bmm"]
    computed = downstream_of(edit, layers)
    # What comes from the same input as a layer's operand may be either, and its values tell.
    operands = [source for node in layers for source in node.all_input_nodes if source not in computed]
    related = ancestors(edit, operands, only_float=True)
    for node in nodes:
        if node not in computed and not related.isdisjoint(node.all_input_nodes):
            related.add(node)
    related |= _inputs_that_are_data(edit)
    doubtful = [n for n in related if any(operator_name(user) in ("add", "sub") for user in n.users)]
    filled = [fill.tensor for node in nodes if (fill := fill_of(edit, node)) and math.isfinite(fill.value)]
    found = extremes(job, [(node, whole) for node in doubtful + filled])
    seen = {n: (float(low), float(high)) for n, (low, high) in zip(doubtful + filled, found, strict=True)}
    return computed | {n for n in doubtful if -_MILDEST_MASK < seen[n][0] < seen[n][1] < _MILDEST_MASK}, seen


def _inputs_that_are_data(edit: Editor) -> set[Node]:
    """Those whose values reach an output without passing a softmax."""
    reaching = {edit.graph.output_node()}
    for node in reversed(edit.graph.nodes):
        if is_float(node) and operator_name(node) not in SOFTMAXES and not reaching.isdisjoint(node.users):
            reaching.add(node)
    return {node for node in reaching if node.op == "placeholder"}


def _merge_equal_masks(job: Job) -> None:
    """Each layer of a model derives the same mask again, and the CPU would have to."""
    edit = job.edit
    parts = ancestors(edit, [softmax.all_input_nodes[0].all_input_nodes[1] for softmax in job.masked])

    def name_of(source: Node) -> object:
        if not edit.is_constant(source):
            return source.name
        return (
            edit.evaluate(source).item()
            if size_of(source) == 1 and is_float(source)
            else edit.identity(source)
        )

    first: dict[str, Node] = {}
    for node in list(edit.graph.nodes):
        if node in parts and is_repeatable(node.target):
            key = repr((node.target, map_arg((node.args, node.kwargs), name_of), node.meta.get("val")))  # type: ignore[arg-type]
            if first.setdefault(key, node) is not node:
                edit.replace(node, first[key])


@dataclass
class _Gatherer:
    job: Job
    softmax: Node
    computed: set[Node]
    seen: dict[Node, Bounds]
    factor: float = 1
    masks: list[Node] = field(default_factory=list)
    biases: list[Node] = field(default_factory=list)  # Activations that are added after a mask.

    def run(self) -> None:
        edit, scores = self.job.edit, self.softmax.all_input_nodes[0]
        while (
            len(scores.users) == 1 and not self.job.stays_in_float(scores) and (inner := self._step(scores))
        ):
            scores = inner
        is_product = operator_name(scores) == "bmm" and len(scores.users) == 1
        if not self.masks and (self.factor == 1 or not is_product):
            return
        if is_product:
            with edit.before(scores):
                scores.update_arg(0, _times(edit, scores.all_input_nodes[0], self.factor))
        else:
            scores = _times(edit, scores, self.factor)
        scores = _total(edit, [edit.reshape(scores, shape_of(self.softmax)), *self.biases])
        if self.masks:
            scores = edit(aten.add.Tensor, scores, _total(edit, self.masks))
            self.job.masked.add(self.softmax)
        self.softmax.update_arg(0, scores)

    def _step(self, node: Node) -> Node | None:
        """The scores before this node, if it only reshapes, scales or masks them."""
        edit, name = self.job.edit, operator_name(node)
        sources = [n for n in node.all_input_nodes if is_float(n) and not edit.is_constant(n)]
        if len(sources) > 1:
            sources = [source for source in sources if source in self.computed]
        if len(sources) > 1 and name == "add":
            sources = list(filter(self._has_mask, sources))
        if len(sources) != 1 or size_of(source := sources[0]) != size_of(node):
            return None
        if name in ("reshape", "clone", "contiguous"):
            return source
        if terms := as_affine(edit, node):
            _, axis, factors, offsets = terms
            if not (factors == factors[0]).all() or factors[0] <= 0:
                return None
            if axis is not None and offsets.any():
                self._add(node, edit.constant(along(offsets, axis, len(shape_of(node)))), self.factor)
            self.factor *= float(factors[0])
        elif (
            name in ("add", "sub")
            and len(node.all_input_nodes) == 2
            and (name == "add" or node.args[0] is source)
        ):
            (term,) = set(node.all_input_nodes) - {source}
            if not is_float(term):
                return None
            self._add(node, term, self.factor if name == "add" else -self.factor)
        elif (fill := fill_of(edit, node)) and self._is_masking(source, fill.value):
            where = fill.positions(edit, filled=True)
            ones = edit(aten.to.dtype, where, torch.float32)
            value = MASKED if math.isfinite(fill.value) else fill.value
            self._add(node, edit(aten.masked_fill.Scalar, ones, where, value), 1)
        elif not (name == "maximum" and self._is_far_floor(node)):
            return None
        return source

    def _has_mask(self, node: Node) -> bool:
        """Whether a fill or a sum with a mask gives it."""
        is_sum = operator_name(node) in ("add", "sub") and not self.computed.issuperset(node.all_input_nodes)
        return len(node.users) == 1 and (is_sum or fill_of(self.job.edit, node) is not None)

    def _is_masking(self, scores: Node, value: float) -> bool:
        lowest = self.seen.get(scores, (-math.inf, 0))[0] * self.factor
        return value * self.factor <= max(_HIGHEST_FILL, 2 * min(lowest, 0) - 2 * MARGIN)

    def _is_far_floor(self, node: Node) -> bool:
        floors = map(self.job.edit.evaluate, filter(self.job.edit.is_constant, node.all_input_nodes))
        return any(floor.max() * self.factor <= _HIGHEST_FILL for floor in floors)

    def _add(self, node: Node, term: Node, factor: float) -> None:
        edit, terms = self.job.edit, self.biases if term in self.computed else self.masks
        term = _times(edit, term, factor)
        if shape_of(node) != shape_of(self.softmax):
            term = edit.reshape(edit(aten.expand.default, term, shape_of(node)), shape_of(self.softmax))
        terms.append(term)


def _times(edit: Editor, tensor: Node, factor: float) -> Node:
    return tensor if factor == 1 else edit(aten.mul.Tensor, tensor, edit.constant(torch.tensor([factor])))


def _total(edit: Editor, terms: list[Node]) -> Node:
    return functools.reduce(functools.partial(edit, aten.add.Tensor), terms)
