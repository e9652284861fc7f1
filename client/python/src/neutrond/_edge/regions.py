"""Turns the daemon's placement into sets of graph nodes that ExecuTorch can cut out.

The report names the nodes that compute. A delegate call also swallows the quantize, dequantize and idle nodes
around them, up to int8 tensors. The daemon may add such tensors to a graph, but a partitioner may not.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import torch
from torch.fx import Graph, Node

from neutrond.v1 import report_pb2


@dataclass(frozen=True)
class Region:
    """All lists are in the graph's order."""

    placed: list[Node]  # What the daemon put on the NPU.
    nodes: list[Node]
    inputs: list[Node]
    outputs: list[Node]

    def nearest_placed(self, edges: Iterable[Node]) -> set[Node]:
        """The placed nodes that are, or are next to, these nodes of the region or its inputs."""
        inside, placed = set(self.nodes), set(self.placed)
        edges = set(edges)
        around = _reach(
            edges - placed, lambda n: (*n.users, *n.all_input_nodes), inside.difference(placed).__contains__
        )
        neighbours = {n for node in around | (edges - placed) for n in (*node.users, *node.all_input_nodes)}
        return (edges | neighbours) & placed or placed

    def float_edges(self) -> list[Node]:
        return [node for node in (*self.inputs, *self.outputs) if not _is_int8(node)]


def find_regions(graph: Graph, report: report_pb2.Report, constants: Mapping[str, object]) -> list[Region]:
    entries = {entry.name: entry for entry in report.nodes}
    position = {node: index for index, node in enumerate(graph.nodes)}
    partitions: dict[int, list[Node]] = defaultdict(list)
    unclaimed: set[Node] = set()
    known: set[Node] = set()
    for node in graph.nodes:
        entry = entries.get(node.name)
        if node.name in constants or (node.op == "call_function" and known.issuperset(node.all_input_nodes)):
            known.add(node)
        if entry and entry.placement == report_pb2.PLACEMENT_NPU:
            partitions[entry.partition].append(node)
        elif node.op == "call_function" and (not entry or entry.placement == report_pb2.PLACEMENT_REMOVED):
            unclaimed.add(node)

    regions = []
    for placed in partitions.values():
        inside = _grow(placed, unclaimed, known)
        unclaimed -= inside
        nodes = sorted(inside, key=position.__getitem__)
        sources = {
            s for node in nodes for s in node.all_input_nodes if s not in inside and s.name not in constants
        }
        outputs = [node for node in nodes if not inside.issuperset(node.users)]
        regions.append(Region(placed, nodes, sorted(sources, key=position.__getitem__), outputs))
    return regions


def _grow(placed: list[Node], unclaimed: set[Node], known: set[Node]) -> set[Node]:
    """`known` nodes depend on constants alone."""
    after = _reach(placed, lambda node: node.users, unclaimed.__contains__)
    inside = {*placed, *_reach(placed, lambda node: node.all_input_nodes, after.__contains__)}
    inside |= _reach(inside, lambda node: () if _is_int8(node) else node.users, unclaimed.__contains__)
    return inside | _reach(
        inside,
        lambda node: node.all_input_nodes,
        lambda source: source in unclaimed and (source in known or not _is_int8(source)),
    )


def _reach(
    start: Iterable[Node], step: Callable[[Node], Iterable[Node]], admit: Callable[[Node], bool]
) -> set[Node]:
    reached: set[Node] = set()
    pending = list(start)
    while pending:
        for node in step(pending.pop()):
            if node not in reached and admit(node):
                reached.add(node)
                pending.append(node)
    return reached


def _is_int8(node: Node) -> bool:
    example = node.meta.get("val")
    return isinstance(example, torch.Tensor) and example.dtype == torch.int8
