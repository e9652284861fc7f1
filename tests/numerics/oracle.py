"""Decides whether a run of a compiled program is a right run of its graph.

Integer kernels may round one step away from PyTorch, and later layers amplify that, so no bound on the
outputs alone is both safe and tight. The oracle therefore follows the run. It replays the graph, and at each
quantize node looks among the run's tensors for a witness: one that, in some layout, lies within that one
node's slack. It goes on from the witness, so errors never add up, and the outputs must meet the slack of
their last node, however deep the graph.

A wrong tensor is no witness. The replay then goes on from the right numbers, and the outputs disagree.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tests.harness.runner import Codes
from tests.numerics.graph import Graph, Node, Value

Array = NDArray[Any]
# Fewer elements than this match by chance, so their witness must also have the right grid.
TELLING_SIZE = 16


class WrongNumbers(AssertionError):
    pass


@dataclass(frozen=True)
class Expected:
    """A quantize node's real numbers, in steps. There is a span only after a node with no sure witness."""

    low: Array
    high: Array

    def distance(self, codes: Array) -> Array:
        return np.maximum(np.maximum(self.low - codes, codes - self.high), 0)  # type: ignore[no-any-return]


def _layouts(flat: Array, shape: Sequence[int]) -> Iterable[Array]:
    sizes = [size for size in shape if size != 1]
    for order in itertools.permutations(range(len(sizes))):
        yield flat.reshape([sizes[axis] for axis in order]).transpose(np.argsort(order)).reshape(shape)


class _Replay:
    """Runs the graph twice. Where a quantize node has no witness, the compiler may have fused it away, so
    one run rounds there and the other only clips."""

    def __init__(self, graph: Graph, trace: Iterable[Codes]) -> None:
        self.rounded = {value: value.data for value in graph.inputs + graph.constants}
        self.unrounded = dict(self.rounded)
        self.expected: dict[Value, Expected] = {}
        self.unwitnessed: list[Value] = []
        self.candidates: dict[int, list[Codes]] = defaultdict(list)
        for codes in trace:
            self.candidates[codes.data.size].append(codes)
        for node in graph.nodes:
            if node.outputs[0].grid:
                self._quantize(node.inputs[0], node.outputs[0])
            else:
                self._run(node)

    def _run(self, node: Node) -> None:
        results = node.run(self.rounded.__getitem__)
        self.rounded.update(zip(node.outputs, results, strict=True))
        if any(self.rounded[value] is not self.unrounded[value] for value in node.inputs):
            results = node.run(self.unrounded.__getitem__)
        self.unrounded.update(zip(node.outputs, results, strict=True))

    def _quantize(self, real: Value, value: Value) -> None:
        grid = value.grid
        assert grid

        def in_steps(data: Tensor) -> Tensor:
            return (data.double() / grid.scale + grid.zero_point).clamp(grid.lowest, 127)

        first, second = in_steps(self.rounded[real]), in_steps(self.unrounded[real])
        expected = self.expected[value] = Expected(
            first.minimum(second).numpy(), first.maximum(second).numpy()
        )
        witnesses = self._find_witnesses(value, expected)
        if not witnesses:
            self.unwitnessed.append(value)
            assert value.node
            self.rounded[value] = value.node.run(self.rounded.__getitem__)[0]
            self.unrounded[value] = second
        else:
            self.rounded[value] = self.unrounded[value] = torch.tensor(witnesses[0])
            # Two nodes can compute the same numbers and round them differently. Either may be this one.
            if twins := [other for other in witnesses if (other != witnesses[0]).any()]:
                self.unrounded[value] = torch.tensor(twins[0])

    def _find_witnesses(self, value: Value, expected: Expected) -> list[Array]:
        """The closest comes first. One with another grid counts only if none has the right one."""
        assert value.grid
        grid = np.float32(value.grid.scale), value.grid.zero_point
        any_order = Expected(np.sort(expected.low, None), np.sort(expected.high, None))
        found = []
        for candidate in self.candidates[expected.low.size]:
            other_grid = (np.float32(candidate.scale), candidate.zero_point) != grid
            if other_grid and candidate.data.size < TELLING_SIZE:
                continue
            if not any_order.distance(np.sort(candidate.data, None)).max() <= value.slack:
                continue
            for codes in _layouts(candidate.data.ravel(), value.shape):
                distance = expected.distance(codes)
                if distance.max() <= value.slack:
                    found.append((other_grid, distance.sum(), codes))
        found.sort(key=lambda match: match[:2])
        return [codes for other_grid, _, codes in found if other_grid == found[0][0]]

    def complaint(self, value: Value, got: Array) -> str | None:
        if list(got.shape) != value.shape:
            return f"has the shape {list(got.shape)}, not {value.shape}"
        codes = value.node.inputs[0] if value.node and value.node.name == "dequantize_per_tensor" else value
        if codes.grid and codes in self.expected:
            steps = got if got.dtype == np.int8 else got / codes.grid.scale + codes.grid.zero_point
            distance, slack, unit = self.expected[codes].distance(steps), codes.slack, "steps"
        else:
            first, second = self.rounded[value].double().numpy(), self.unrounded[value].double().numpy()
            distance = Expected(np.minimum(first, second), np.maximum(first, second)).distance(got)
            slack, unit = 1e-4 * float(np.abs(first).max()) + 1e-6, "in float"
        wrong = np.count_nonzero(~(distance <= slack))
        if not wrong:
            return None
        return (
            f"is off by up to {distance.max():.3g} {unit}, not {slack:.3g}, in {wrong} of {got.size} places"
        )


def judge(graph: Graph, outputs: Sequence[Array], trace: Iterable[Codes]) -> None:
    """Raises WrongNumbers. `outputs` and `trace` are from a run on the sample; outputs may be int8."""
    replay = _Replay(graph, trace)
    for i, (value, got) in enumerate(zip(graph.outputs, outputs, strict=True)):
        if complaint := replay.complaint(value, got):
            suspects = " ".join(graph.names[value] for value in replay.unwitnessed) or "none"
            raise WrongNumbers(f"output {i} {complaint}. Codes with no witness: {suspects}")
