"""A partitioner cannot rewrite what it leaves on the CPU, so it refuses calls that would go wrong."""

from collections.abc import Mapping, Sequence

import torch
from torch.fx import Graph, Node

from neutrond._edge.regions import Region
from neutrond._errors import ModelError
from neutrond._text import printable
from neutrond.v1 import report_pb2

_WAYS_OUT = (
    "A partitioner cannot change the graph; neutrond.compile rewrites such a call where it can. If a later "
    "backend takes this node, or neutrond.compile will finish the program, pass check_kernels=False."
)


def take_hazards(report: report_pb2.Report) -> dict[str, report_pb2.Reason]:
    """Removes from an analysis with `keep_cpu_calls` the reasons that hold only on the CPU."""
    return {
        node.name: node.reasons.pop()
        for node in report.nodes
        if node.reasons and node.reasons[-1].rule.startswith("kernel.")
    }


def require_none(hazards: Mapping[str, report_pb2.Reason], graph: Graph, regions: Sequence[Region]) -> None:
    delegated = {node for region in regions for node in region.nodes}
    for node in graph.nodes:
        hazard = hazards.get(node.name)
        if hazard and node not in delegated and not (hazard.rule == "kernel.missing" and _is_on_hold(node)):
            raise ModelError(f"{printable(hazard.message)} {hazard.remedy} {_WAYS_OUT}", node=node.name)


def _is_on_hold(node: Node) -> bool:
    """ExecuTorch decomposes an operator such as `linear` once no backend wants it whole."""
    return getattr(node.target, "_op", node.target) in torch.export.default_decompositions()
