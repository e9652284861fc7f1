"""Cuts a failing graph down to the few nodes that fail."""

from collections.abc import Callable, Iterator

from tests.numerics.graph import Graph
from tests.numerics.quantized import dq

Case = tuple[Graph, list[str]]


def _smaller(graph: Graph, flags: list[str]) -> Iterator[Case]:
    """The most promising come first."""
    codes = [node.outputs[0] for node in graph.nodes if node.outputs[0].grid]
    for value in codes:
        yield Graph([dq(value)], graph.cuts), flags
    for output in graph.outputs if len(graph.outputs) > 1 else []:
        yield Graph([output], graph.cuts), flags
        yield Graph([other for other in graph.outputs if other is not output], graph.cuts), flags
    for value in reversed(codes):
        # One of several outputs cannot become an input: its node may still have to define it.
        if value.node and (source := value.node.inputs[0]).node and len(source.node.outputs) == 1:
            yield Graph(graph.outputs, {*graph.cuts, source}), flags
    for flag in flags:
        yield graph, [other for other in flags if other != flag]


def shrink(case: Case, fails: Callable[[Graph, list[str]], bool]) -> Case:
    def size(candidate: Case) -> int:
        return len(candidate[0].nodes) + len(candidate[1])

    while smaller := next((c for c in _smaller(*case) if size(c) < size(case) and fails(*c)), None):
        case = smaller
    return case
