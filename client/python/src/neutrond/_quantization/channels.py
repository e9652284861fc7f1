"""Follows channels through the graph, to find where a factor for each passes without changing the result."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node, map_arg

from neutrond._checks import named_arguments
from neutrond._quantization.editing import Editor, is_float, operator_name, shape_of
from neutrond._quantization.execution import outputs_of
from neutrond._quantization.layers import Layer, along, tied_layers
from neutrond._quantization.operators import Kind, clamp_bounds, kind_of

Edge = tuple[Node, Node]  # A tensor and one of its readers.

# f(a x) = a f(x) for a positive a. Hardswish passes once its gate is a branch of its own.
_HOMOGENEOUS = ("abs", "clone", "contiguous", "hardswish", "leaky_relu", "neg", "prelu")
_REDUCTIONS = ("amax", "amin", "mean", "sum")


@dataclass
class Channels:
    # For each float tensor, the numbers of its channels, in a shape that broadcasts to its own.
    # Channels with one number must take one factor.
    numbers: dict[Node, Tensor] = field(default_factory=dict)
    count: int = 0
    # Channels whose factor must be 1.
    pinned: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.bool))
    # Nodes whose weights can give their result factors, and layers whose weights can take them off.
    makers: set[Node] = field(default_factory=set)
    takers: list[Layer] = field(default_factory=list)
    # Readers that need the tensor without factors.
    blocked: list[Edge] = field(default_factory=list)
    # Products that have the factors of this operand too, as squeeze-excite has its gate's.
    gates: dict[Node, Node] = field(default_factory=dict)


def follow_channels(edit: Editor) -> Channels:
    return _Follower(edit).follow()


def ceiling_of(node: Node) -> float | None:
    """Of a ReLU of any kind. A factor above 1 makes it clip early, just as the end of an int8 range would."""
    low, high = clamp_bounds(node) or (None, 0)
    return high if low == 0 and high > 0 else None


def varying_axes(numbers: Tensor) -> list[int]:
    return [axis for axis, size in enumerate(numbers.shape) if size > 1]


class _Follower:
    def __init__(self, edit: Editor) -> None:
        self._edit = edit
        self._tied = tied_layers(edit)
        self._found = Channels()
        self._numbers = self._found.numbers
        self._parents: list[int] = []
        self._pinned: list[Tensor] = []
        self._opaque: set[Node] = set()  # Tensors that no factor can reach.

    def follow(self) -> Channels:
        for node in self._edit.graph.nodes:
            if node.op != "output" and not self._edit.is_constant(node):
                self._visit(node)
        found = self._found
        for node in filter(self._numbers.__contains__, dict.fromkeys(outputs_of(self._edit))):
            # A feature map that is also returned must not keep the factors from the rest of its stream.
            if len(node.users) > 1:
                found.blocked.append((node, self._edit.graph.output_node()))
            else:
                self._pinned.append(self._numbers[node])
        roots = torch.tensor([self._root(number) for number in range(len(self._parents))], dtype=torch.int64)
        found.numbers = {node: roots[numbers] for node, numbers in self._numbers.items()}
        found.count = len(roots)
        found.pinned = torch.zeros(found.count, dtype=torch.bool)
        for numbers in self._pinned:
            found.pinned[roots[numbers]] = True
        return found

    def _visit(self, node: Node) -> None:
        sources = [source for source in node.all_input_nodes if source in self._numbers]
        layer = Layer.of(self._edit, node)
        passed = self._passed(node, sources) if is_float(node) and sources and not layer else None
        if passed is not None:
            self._numbers[node], carriers = passed
            self._found.blocked += [(source, node) for source in sources if source not in carriers]
            if self._opaque.issuperset(carriers):
                self._opaque.add(node)
            return
        is_free = layer is not None and node not in self._tied
        if layer and is_free and set(varying_axes(self._numbers[layer.source])) <= {layer.axis}:
            self._found.takers.append(layer)
        else:
            self._found.blocked += [(source, node) for source in sources]
        if not is_float(node):
            return
        self._numbers[node] = self._fresh(self._shape_of_channels(node, layer, sources))
        if is_free or self._has_gains(node):
            self._found.makers.add(node)
        else:
            self._pinned.append(self._numbers[node])
            self._opaque.add(node)

    def _has_gains(self, node: Node) -> bool:
        if operator_name(node) not in ("layer_norm", "rms_norm"):
            return False
        arguments = named_arguments(node)
        terms = [arguments["weight"], arguments.get("bias") or arguments["weight"]]
        return len(arguments["normalized_shape"]) == 1 and all(map(self._edit.is_constant, terms))

    def _shape_of_channels(self, node: Node, layer: Layer | None, sources: list[Node]) -> list[int]:
        shape = shape_of(node)
        if layer or self._has_gains(node):
            axis = layer.axis if layer else len(shape) - 1
            return list(along(torch.empty(shape[axis]), axis, len(shape)).shape)
        like = next((source for source in sources if shape_of(source) == shape), None)
        return [1] * len(shape) if like is None else list(self._numbers[like].shape)

    def _passed(self, node: Node, sources: list[Node]) -> tuple[Tensor, list[Node]] | None:
        """The result's numbers, and the operands that bring them."""
        name, first = operator_name(node), self._numbers[sources[0]]
        is_unary = sources == node.all_input_nodes[:1]
        has_constants = len(sources) < len(node.all_input_nodes)
        if is_unary and (name in _HOMOGENEOUS or ceiling_of(node)):
            return first, sources
        if name in ("add", "sub", "maximum", "minimum") and not has_constants and len(node.args) == 2:
            return self._joined(node, sources) if all(isinstance(a, Node) for a in node.args) else None
        if name == "mul" and node.args[0] is not node.args[1]:
            return self._multiplied(node, sources)
        if name in _REDUCTIONS:
            return self._reduced(node, first, sources)
        if "pool" in name or "upsample" in name or "pad" in name:
            changed = self._spatial_axes(node)
            is_apart = kind_of(node) and changed.isdisjoint(varying_axes(first))
            return (first, sources) if is_apart and not named_arguments(node).get("value") else None
        if kind_of(node) is Kind.MOVEMENT and not has_constants:
            return self._moved(node), sources
        return None

    def _multiplied(self, node: Node, sources: list[Node]) -> tuple[Tensor, list[Node]]:
        carrier = max(sources, key=lambda s: (s not in self._opaque, shape_of(s) == shape_of(node)))
        numbers = _with_rank(self._numbers[carrier], node)
        layers = [None if user in self._tied else Layer.of(self._edit, user) for user in node.users]
        if all(layer and varying_axes(numbers) == [layer.axis] for layer in layers):
            for gate in set(sources) - {carrier} - self._opaque:
                if _with_rank(self._numbers[gate], node).shape == numbers.shape:
                    self._found.gates[node] = gate
                    return numbers, sources
        return numbers, [carrier]

    def _spatial_axes(self, node: Node) -> set[int]:
        name, rank = operator_name(node), len(shape_of(node))
        if "pad" in name:
            sizes = zip(shape_of(node), shape_of(node.all_input_nodes[0]), strict=True)
            margins: Any = node.args[1]
            padded = {rank - 1 - i // 2 for i, margin in enumerate(margins) if margin}
            return padded | {axis for axis, (new, old) in enumerate(sizes) if new != old}
        return {rank - 1} if "1d" in name else {rank - 2, rank - 1}

    def _reduced(self, node: Node, numbers: Tensor, sources: list[Node]) -> tuple[Tensor, list[Node]] | None:
        arguments, rank = named_arguments(node), numbers.dim()
        axes = {axis % max(rank, 1) for axis in arguments.get("dim") or range(rank)}
        if not axes.isdisjoint(varying_axes(numbers)):
            return None
        return numbers if arguments.get("keepdim") else numbers.squeeze(tuple(axes)), sources

    def _joined(self, node: Node, sources: list[Node]) -> tuple[Tensor, list[Node]] | None:
        first, second = (_with_rank(self._numbers[source], node) for source in (sources[0], sources[-1]))
        # A sum with one operand that takes no factors takes none, and need not bind the other's channels.
        if first.shape != second.shape or not self._opaque.isdisjoint(sources):
            return None
        for left, right in zip(first.flatten().tolist(), second.flatten().tolist(), strict=True):
            self._parents[self._root(left)] = self._root(right)
        return first, sources

    def _moved(self, node: Node) -> Tensor:
        target: Any = node.target
        arguments: Any = map_arg((node.args, node.kwargs), lambda s: self._numbers[s].expand(shape_of(s)))
        numbers: Tensor = target(*arguments[0], **arguments[1])
        for axis in varying_axes(numbers):
            first = numbers.narrow(axis, 0, 1)
            if numbers.stride(axis) == 0 or torch.equal(numbers, first.expand_as(numbers)):
                numbers = first
        return numbers.contiguous()

    def _fresh(self, shape: list[int]) -> Tensor:
        start = len(self._parents)
        self._parents += range(start, start + torch.Size(shape).numel())
        return torch.arange(start, len(self._parents)).reshape(shape)

    def _root(self, number: int) -> int:
        while (parent := self._parents[number]) != number:
            self._parents[number] = number = self._parents[parent]
        return number


def _with_rank(numbers: Tensor, node: Node) -> Tensor:
    return numbers.reshape([1] * (len(shape_of(node)) - numbers.dim()) + list(numbers.shape))
