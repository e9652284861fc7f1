"""Runs a graph on many samples at once. Its shapes are fixed, so each tensor gains a leading sample axis."""

import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node, map_arg
from torch.utils import _pytree as pytree

from neutrond._errors import ModelError
from neutrond._quantization.editing import Editor, operator_name, written_argument
from neutrond._quantization.operators import kind_of

# Chunks of samples whose tensors are this large are quick, and stay near the processor's cache.
_CHUNK_ELEMENTS = 1 << 20
# A backward pass keeps all tensors of a chunk.
_MOST_KEPT_ELEMENTS = 1 << 25
_MOST_SAMPLES_IN_CHUNK = 256

Read = Callable[[Node], Any]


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
        most = min(_CHUNK_ELEMENTS // max([*sizes, 1]), _MOST_KEPT_ELEMENTS // self.elements)
        self._chunk_size = min(max(most, 1), _MOST_SAMPLES_IN_CHUNK)
        self._constants: dict[Node, Any] = {}
        last_reader = {source: node for node in self.steps for source in node.all_input_nodes}
        self.last_read_by: dict[Node, list[Node]] = {node: [] for node in self.steps}
        for source, node in last_reader.items():
            if not edit.is_constant(source):
                self.last_read_by[node].append(source)

    def chunks(self, indices: Sequence[int]) -> list[Sequence[int]]:
        return [indices[i : i + self._chunk_size] for i in range(0, len(indices), self._chunk_size)]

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
        if node.target is operator.getitem:
            return operands[node.all_input_nodes[0]][node.args[1]]
        if (written := written_argument(node)) is not None:
            # Each sample brings its own state, so an update need not be stored.
            return operands.get(node.all_input_nodes[-1], operands[written])
        target: Any = node.target

        def call_once(*values: Any) -> Any:
            given = (constants or {}) | dict(zip(operands, values, strict=True))
            arguments: Any = map_arg(
                (node.args, node.kwargs), lambda n: given[n] if n in given else self._fixed(n)
            )
            return target(*arguments[0], **arguments[1])

        values = list(operands.values())
        if operator_name(node) == "conv2d" and list(operands) == [node.args[0]] and values[0].dim() == 5:
            # PyTorch's quick kernels are those for channels-last images.
            images = values[0].flatten(0, 1).contiguous(memory_format=torch.channels_last)
            return call_once(images).unflatten(0, (count, -1))
        if values and _broadcasts_over_samples(node, values):
            return call_once(*values)
        if values and _has_batching_rule(node):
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


def _broadcasts_over_samples(node: Node, values: list[Any]) -> bool:
    """A scalar does not, since it gives way to the other operand's type, and a row of them would not."""
    rank = getattr(node.meta.get("val"), "ndim", 0)
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ()) and kind_of(node) is not None
    return is_pointwise and rank > 0 and all(value.dim() == 1 + rank for value in values)


def _has_batching_rule(node: Node) -> bool:
    name = operator_name(node)
    return bool(name) and "strided" not in name


def _row(value: Any, index: int) -> Any:
    picked = value[index]
    return picked.contiguous() if isinstance(picked, Tensor) else picked


def _stack(*rows: Any) -> Any:
    return torch.stack(rows) if isinstance(rows[0], Tensor) else rows
