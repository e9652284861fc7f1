"""Runs a graph on many samples at once. Its shapes are fixed, so each tensor gains a leading sample axis."""

import enum
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node, map_arg
from torch.utils import _pytree as pytree

from neutrond._errors import ModelError
from neutrond._quantization.editing import Editor, operator_name, shape_of, written_argument
from neutrond._quantization.operators import kind_of

# Chunks of samples whose tensors are this large are quick, and stay near the processor's cache.
_CHUNK_ELEMENTS = 1 << 20
# A backward pass keeps all tensors of a chunk.
_MOST_KEPT_ELEMENTS = 1 << 25
_MOST_SAMPLES_IN_CHUNK = 256


class _Route(enum.Enum):
    """How a node gets to run on all samples of a chunk."""

    AS_IT_IS = enum.auto()
    IMAGES = enum.auto()
    ITEM = enum.auto()
    MAPPED = enum.auto()
    ONE_BY_ONE = enum.auto()
    RESHAPE = enum.auto()
    UPDATE = enum.auto()


def sources_of(edit: Editor) -> list[Node]:
    """What a sample gives: the tensors among the inputs, and then the state."""
    inputs = [n for n in edit.graph.find_nodes(op="placeholder") if isinstance(n.meta.get("val"), Tensor)]
    return inputs + [node for node in edit.graph.find_nodes(op="get_attr") if edit.is_state(node)]


def outputs_of(edit: Editor) -> list[Node]:
    return [leaf for leaf in pytree.tree_leaves(edit.graph.output_node().args) if isinstance(leaf, Node)]


def elements_of(node: Node) -> int:
    sizes = [leaf.numel() for leaf in pytree.tree_leaves(node.meta.get("val")) if isinstance(leaf, Tensor)]
    if not all(isinstance(size, int) for size in sizes):
        raise ModelError(
            f"The shape of {node.name} depends on the data, and the NPU needs static shapes. Compute that "
            "part outside the model.",
            node=node.name,
        )
    return sum(sizes)


class Runner:
    """Make a new one after each change to the graph."""

    def __init__(self, edit: Editor) -> None:
        self.edit = edit
        self.sources = sources_of(edit)
        self.steps = [n for n in edit.graph.nodes if n.op == "call_function" and not edit.is_constant(n)]
        sizes = [elements_of(node) for node in (*self.sources, *self.steps)]
        self.elements = max(sum(sizes), 1)
        self._chunk_size = min(max(_CHUNK_ELEMENTS // max([*sizes, 1]), 1), _MOST_SAMPLES_IN_CHUNK)
        self._routes: dict[Node, _Route] = {}
        self._constants: dict[Node, Any] = {}
        last_reader = {source: node for node in self.steps for source in node.all_input_nodes}
        self.last_read_by: dict[Node, list[Node]] = {node: [] for node in self.steps}
        for source, node in last_reader.items():
            if not edit.is_constant(source):
                self.last_read_by[node].append(source)

    def chunks(self, indices: Sequence[int], *, keeps_all: bool = False) -> list[Sequence[int]]:
        """`keeps_all` is for a backward pass."""
        size = (
            min(self._chunk_size, max(_MOST_KEPT_ELEMENTS // self.elements, 1))
            if keeps_all
            else self._chunk_size
        )
        return [indices[i : i + size] for i in range(0, len(indices), size)]

    def constant(self, node: Node) -> Any:
        if node not in self._constants:
            self._constants[node] = self.edit.evaluate(node)
        return self._constants[node]

    def trace(
        self, inputs: Sequence[Tensor], hand_over: Callable[[Node, Node, Any], Any] | None = None
    ) -> Iterator[tuple[Node, Any]]:
        """Yields each value as it is computed. `hand_over(source, reader, value)` is what a reader gets."""
        values = dict(zip(self.sources, inputs, strict=True))
        yield from list(values.items())
        count = len(inputs[0]) if inputs else 1
        for node in self.steps:
            operands = {
                source: hand_over(source, node, values[source]) if hand_over else values[source]
                for source in node.all_input_nodes
                if source in values
            }
            values[node] = self.call(node, operands, count)
            yield node, values[node]
            for source in self.last_read_by[node]:
                values.pop(source, None)

    def call(
        self, node: Node, operands: dict[Node, Any], count: int, constants: dict[Node, Any] | None = None
    ) -> Any:
        """`operands` have a sample axis. `constants` replace some of the others."""
        if node not in self._routes:
            self._routes[node] = _route_of(node, list(operands))
        route = self._routes[node]
        if route is _Route.ITEM:
            return operands[node.all_input_nodes[0]][node.args[1]]
        if route is _Route.UPDATE:
            # Each sample brings its own state, so an update need not be stored.
            return operands.get(node.all_input_nodes[-1], operands[node.all_input_nodes[0]])
        if route is _Route.RESHAPE:
            return operands[node.all_input_nodes[0]].reshape(count, *node.meta["val"].shape)
        target: Any = node.target

        def call_once(*values: Any) -> Any:
            given = (constants or {}) | dict(zip(operands, values, strict=True))
            arguments: Any = map_arg(
                (node.args, node.kwargs), lambda n: given[n] if n in given else self._fixed(n)
            )
            return target(*arguments[0], **arguments[1])

        values = list(operands.values())
        if route is _Route.IMAGES:
            # PyTorch's quick kernels are those for channels-last images.
            images = values[0].flatten(0, 1).contiguous(memory_format=torch.channels_last)
            return call_once(images).unflatten(0, (count, -1))
        if route is _Route.AS_IT_IS:
            return call_once(*values)
        if route is _Route.MAPPED and count == 1 and kind_of(node):
            return call_once(*(value[0] for value in values))[None]
        if route is _Route.MAPPED:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "There is a performance drop")
                try:
                    return torch.vmap(call_once)(*values)
                except (RuntimeError, ValueError):
                    pass  # The loop below takes anything, and raises what is a real fault.
        results = [call_once(*(_row(value, i) for value in values)) for i in range(count)]
        return pytree.tree_map(_stack, *results)

    def _fixed(self, node: Node) -> Any:
        # An input that is no tensor has the value that it was exported with.
        return node.meta.get("val") if node.op == "placeholder" else self.constant(node)


def sum_of_samples(values: Tensor) -> Tensor:
    # PyTorch is slow to reduce an axis of length 1.
    return values[0] if len(values) == 1 else values.sum(0)


def _route_of(node: Node, operands: list[Node]) -> _Route:
    if node.target is operator.getitem:
        return _Route.ITEM
    if written_argument(node) is not None:
        return _Route.UPDATE
    name, examples = operator_name(node), [source.meta.get("val") for source in (node, *operands)]
    if not name or "strided" in name or not operands:
        return _Route.ONE_BY_ONE
    if not all(isinstance(example, Tensor) for example in examples):
        return _Route.MAPPED
    rank, *ranks = (len(shape_of(source)) for source in (node, *operands))
    is_unary = operands == [node.args[0]]
    if name == "conv2d" and is_unary and rank == 4:
        return _Route.IMAGES
    if name == "reshape" and is_unary:
        return _Route.RESHAPE
    # A scalar gives way to the other operand's type, and a row of them would not.
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ()) and kind_of(node) and rank > 0
    is_plain = (is_pointwise and set(ranks) == {rank}) or (name == "linear" and is_unary)
    return _Route.AS_IT_IS if is_plain else _Route.MAPPED


def _row(value: Any, index: int) -> Any:
    picked = value[index]
    return picked.contiguous() if isinstance(picked, Tensor) else picked


def _stack(*rows: Any) -> Any:
    return torch.stack(rows) if isinstance(rows[0], Tensor) else rows
