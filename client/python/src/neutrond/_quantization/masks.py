"""Takes the masks out of a softmax's scores, so that both fit int8 and a masked position gets no weight."""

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
from neutrond._quantization.extremes import View, extremes, whole
from neutrond._quantization.folding import as_affine
from neutrond._quantization.job import Job
from neutrond._quantization.layers import along, is_affine, layers_of
from neutrond._quantization.operators import kind_of

aten = torch.ops.aten

# A score is never as low as this, so filling it in is masking.
_HIGHEST_FILL = -1e3
# Finite, so that masks can be added and compared. Beside a mask below `_ABSORBING`, float32 loses the score.
_MASKED, _ABSORBING = -1e30, -1e7
# This far below its row's largest, a score has no weight in int8.
_MARGIN = 8
_REASON = "it computes an attention mask, whose values int8 cannot hold"


def gather_masks(job: Job) -> None:
    """Makes each softmax's operand `scores + mask`, with any factor on the operand of the scores' product."""
    edit = job.edit
    products = [
        node for node in edit.graph.nodes if operator_name(node) == "bmm" and not edit.is_constant(node)
    ]
    computed = downstream_of(edit, [*(node for node in layers_of(edit) if not is_affine(node)), *products])
    for node in [node for node in edit.graph.nodes if operator_name(node) in SOFTMAXES]:
        if may_expand(job, node):
            with edit.before(node):
                _Gatherer(job, node, computed).run()
    if job.masked:
        _merge_equal_masks(job)
    edit.finish()


def _merge_equal_masks(job: Job) -> None:
    """Each layer of a model derives the same mask again, and the CPU would have to."""
    edit = job.edit
    parts = _ancestors(edit, [softmax.all_input_nodes[0].all_input_nodes[1] for softmax in job.masked])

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


def _ancestors(edit: Editor, nodes: list[Node]) -> set[Node]:
    """With the nodes themselves, and without constants."""
    found: set[Node] = set()
    while nodes:
        node = nodes.pop()
        if node not in found and not edit.is_constant(node):
            found.add(node)
            nodes += node.all_input_nodes
    return found


@dataclass
class _Gatherer:
    job: Job
    softmax: Node
    computed: set[Node]  # What comes from a layer or a product. A mask does not.
    factor: float = 1
    masks: list[Node] = field(default_factory=list)

    def run(self) -> None:
        edit, scores = self.job.edit, self.softmax.all_input_nodes[0]
        while (
            len(scores.users) == 1 and not self.job.stays_in_float(scores) and (inner := self._step(scores))
        ):
            scores = inner
        is_product = operator_name(scores) == "bmm" and len(scores.users) == 1
        if not self.masks and (self.factor == 1 or not is_product):
            return
        if self.factor != 1 and is_product:
            with edit.before(scores):
                scores.update_arg(0, _times(edit, scores.all_input_nodes[0], self.factor))
        elif self.factor != 1:
            scores = _times(edit, scores, self.factor)
        scores = edit.reshape(scores, shape_of(self.softmax))
        if self.masks:
            mask = self.masks[0]
            for other in self.masks[1:]:
                mask = edit(aten.add.Tensor, mask, other)
            scores = edit(aten.add.Tensor, scores, mask)
            self.job.masked.add(self.softmax)
        self.softmax.update_arg(0, scores)

    def _step(self, node: Node) -> Node | None:
        """The scores before this node, if it only reshapes, scales or masks them."""
        edit, name, arguments = self.job.edit, operator_name(node), named_arguments(node)
        sources = [
            source for source in node.all_input_nodes if is_float(source) and not edit.is_constant(source)
        ]
        sources = [source for source in sources if source in self.computed]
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
            (mask,) = set(node.all_input_nodes) - {source}
            if not is_float(mask):
                return None
            self._add(node, mask, self.factor if name == "add" else -self.factor)
        elif name == "masked_fill" and self._is_fill(arguments["value"]):
            self._fill(node, arguments["mask"])
        elif name == "where" and self._is_fill(arguments["self"]):
            self._fill(node, arguments["condition"])
        elif name == "where" and self._is_fill(arguments["other"]):
            self._fill(node, edit(aten.logical_not.default, arguments["condition"]))
        elif not (name == "maximum" and any(map(self._is_fill, node.args))):
            return None
        return source

    def _is_fill(self, value: object) -> bool:
        if isinstance(value, Node) and self.job.edit.is_constant(value):
            value = self.job.edit.evaluate(value).max().item()
        return isinstance(value, int | float) and value * self.factor <= _HIGHEST_FILL

    def _fill(self, node: Node, where: Node) -> None:
        self._add(node, self.job.edit(aten.to.dtype, where, torch.float32), _MASKED)

    def _add(self, node: Node, mask: Node, factor: float) -> None:
        edit = self.job.edit
        mask = mask if factor == 1 else _times(edit, mask, factor)
        if shape_of(node) != shape_of(self.softmax):
            mask = edit.reshape(edit(aten.expand.default, mask, shape_of(node)), shape_of(self.softmax))
        self.masks.append(mask)


def _times(edit: Editor, tensor: Node, factor: float) -> Node:
    return edit(aten.mul.Tensor, tensor, edit.constant(torch.tensor([factor])))


class Masks:
    """Splits each gathered mask, in float, into a bounded term for the scores and a factor of 0 or 1."""

    def __init__(self, job: Job) -> None:
        self._job = job
        softmaxes = [node for node in job.edit.graph.nodes if node in job.masked and may_expand(job, node)]
        views: list[View] = []
        for softmax in softmaxes:
            total, axis = softmax.all_input_nodes[0], named_arguments(softmax)["dim"]
            axis = axis % len(shape_of(softmax)) + 1
            views += [(total.all_input_nodes[0], whole), (total, lambda x, axis=axis: whole(x.amax(axis)))]  # type: ignore[misc]
        found = [(float(low), float(high)) for low, high in extremes(job, views)]
        # One for all, so that the layers of a model share their mask.
        self._depth = _MARGIN + 1.5 * max((high - low for low, high in found[::2]), default=0)
        self._hides_rows = {
            softmax: not best[0] > scores[0] - _MARGIN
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
        if self._hides_rows[softmax] and operator_name(softmax) != "_safe_softmax":
            # A row that is masked whole is as one that is not, but for the scores that float32 has lost.
            axis = named_arguments(softmax)["dim"] % len(shape_of(softmax)) - len(shape_of(softmax))
            ranked = edit.reshape(mask, [1] * (-axis - len(shape_of(mask))) + shape_of(mask))
            finite = edit(aten.clamp.default, ranked, _MASKED)
            best = edit(aten.amax.default, finite, [axis], True)
            scores = edit(aten.mul.Tensor, scores, self._above(best, _ABSORBING))
            mask = edit(aten.sub.Tensor, finite, best)
        if mask not in self._made:
            self._made[mask] = edit(aten.clamp.default, mask, -self._depth), self._above(mask, -self._depth)
            for node in filter(is_float, _ancestors(edit, [self._made[mask][0]])):
                if kind_of(node):
                    self._job.in_float.setdefault(node, _REASON)
            self._job.mask_bounds[self._made[mask][0]] = (-self._depth, 0)
        term, factor = self._made[mask]
        return edit(aten.add.Tensor, scores, term), factor

    def _above(self, tensor: Node, bound: float) -> Node:
        edit = self._job.edit
        return edit(aten.to.dtype, edit(aten.gt.Scalar, tensor, bound), torch.float32)
