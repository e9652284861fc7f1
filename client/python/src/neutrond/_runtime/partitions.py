"""Compares each partition's outputs with the nodes of the quantized graph that they stand for."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from neutrond._runtime import reference
from neutrond._runtime.comparison import Comparison
from neutrond._runtime.int8 import steps_of, to_real
from neutrond._runtime.reference import Reference
from neutrond._runtime.verification import Check, PartitionCheck
from neutrond.v1 import report_pb2


@dataclass(frozen=True)
class _Probe:
    partition: int  # Among the method's.
    output: int
    node: Node
    quantization: report_pb2.Quantization
    comparison: Comparison


class Partitions:
    def __init__(self, graph: ExportedProgram, report: report_pb2.Report, method: str) -> None:
        self._quantized, self._unrounded = Reference(graph), Reference(graph, rounds=False)
        self._indices = [index for index, entry in enumerate(report.partitions) if entry.method == method]
        self._probes: list[_Probe] = []
        self.notes: list[str] = []
        nodes = {node.name: node for node in graph.graph.nodes}
        whole_of = _final_views(report)
        for position, index in enumerate(self._indices):
            written = _nodes_by_tensor(report.partitions[index])
            for output, port in enumerate(report.partitions[index].outputs):
                names = written.get(port.name, [])
                name = whole_of.get(names[-1], names[-1]) if names else ""
                node = reference.value_node(nodes[name]) if name in nodes else None
                if node is None or node.meta["val"].numel() != math.prod(port.shape):
                    self.notes.append(
                        f"Output {output} of partition {index} matches no node, and was not compared."
                    )
                    continue
                comparison = Comparison(name, port.quantization.scale)
                self._probes.append(_Probe(position, output, node, port.quantization, comparison))

    def add(self, sample: list[Any], partitions: list[list[torch.Tensor]]) -> None:
        stored = [partitions[p.partition][p.output].reshape(p.node.meta["val"].shape) for p in self._probes]
        replacements = {
            probe.node: tensor if reference.is_quantize(probe.node) else to_real(tensor, probe.quantization)
            for probe, tensor in zip(self._probes, stored, strict=True)
        }
        self._quantized(sample, replacements)
        self._unrounded(sample, replacements)
        for probe, tensor in zip(self._probes, stored, strict=True):
            quantized, unrounded = (run.computed[probe.node] for run in (self._quantized, self._unrounded))
            if not reference.is_quantize(probe.node):
                quantized, unrounded = (
                    steps_of(quantized, probe.quantization).round(),
                    steps_of(unrounded, probe.quantization),
                )
            compiled, quantized, unrounded = (
                to_real(t, probe.quantization) for t in (tensor, quantized, unrounded)
            )
            probe.comparison.add(compiled, quantized, unrounded, exact=unrounded)

    def checks(self, tolerance: float) -> list[PartitionCheck]:
        checks: list[list[Check]] = [[] for _ in self._indices]
        for probe in self._probes:
            checks[probe.partition].append(probe.comparison.check(tolerance))
        return [PartitionCheck(index, outputs) for index, outputs in zip(self._indices, checks, strict=True)]


def _nodes_by_tensor(partition: report_pb2.PartitionReport) -> dict[str, list[str]]:
    """An operator also lists the nodes whose operand it prepares. Later operators compute those."""
    computed_later: set[str] = set()
    written = {}
    for entry in reversed(partition.operators):
        written[entry.output] = [name for name in entry.nodes if name not in computed_later]
        if entry.name not in ("RESHAPE", "TRANSPOSE"):
            computed_later.update(entry.nodes)
    return written


def _final_views(report: report_pb2.Report) -> dict[str, str]:
    """The daemon's decomposition of an ATen node, such as "linear", may end in a view, such as "linear.3"."""
    views = (node for node in report.nodes if node.op == "aten::view_copy" and node.predecessors)
    sources = {view.name: report.nodes[view.predecessors[0]].name for view in views}
    return {view: source for view, source in sources.items() if view.startswith(f"{source}.")}
