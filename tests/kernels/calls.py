"""One call of a core ATen operator, as a program of its own."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils import _pytree as pytree

from neutrond._edge import kernels
from neutrond._edge.serialize import GraphWriter
from neutrond.v1.graph_pb2 import EdgeGraph


def channels_last(tensor: torch.Tensor) -> torch.Tensor:
    """Leaves alone a tensor whose rank has no such order."""
    if tensor.dim() not in (4, 5):
        return tensor
    return tensor.movedim(1, -1).clone(memory_format=torch.contiguous_format).movedim(-1, 1)


@dataclass(frozen=True)
class Call:
    op: str  # As "add.Tensor". Its namespace is aten unless it has one.
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def target(self) -> Any:
        namespace, _, name = self.op.rpartition("::")
        return operator.attrgetter(f"{namespace or 'aten'}.{name}")(torch.ops)

    @property
    def kernel(self) -> str:
        kernel = kernels.of_edge_operator(self.target)
        assert kernel is not None
        return f"{kernel.op}.{kernel.overload}"

    @property
    def inputs(self) -> list[torch.Tensor]:
        return [leaf for leaf in pytree.tree_leaves((self.args, self.kwargs)) if torch.is_tensor(leaf)]

    def with_tensors(self, change: Callable[[torch.Tensor], Any]) -> "Call":
        args, kwargs = pytree.tree_map_only(torch.Tensor, change, (self.args, self.kwargs))
        return replace(self, args=args, kwargs=kwargs)

    def in_pytorch(self) -> Any:
        return self.target(*self.args, **self.kwargs)

    def edge_graph(self) -> EdgeGraph:
        graph = Graph()

        def placeholder(tensor: torch.Tensor) -> Node:
            node = graph.placeholder("x")
            node.meta["val"] = tensor
            return node

        bound = self.with_tensors(placeholder)
        inputs = list(graph.nodes)
        call = graph.call_function(self.target, bound.args, bound.kwargs)
        call.meta["val"] = self.in_pytorch()
        writer = GraphWriter()
        writer.add_part(inputs, [call], [], {})
        (method,) = writer.graph.methods
        for value in method.nodes[0].outputs:
            method.outputs.add(tensor=value)
        return writer.graph

    def __str__(self) -> str:
        def brief(tensor: torch.Tensor) -> str:
            order = "" if tensor.is_contiguous() else " channels-last"
            finite = "" if tensor.isfinite().all() else " not finite"
            return f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}{order}{finite}"

        shown = self.with_tensors(brief)
        words = [*map(str, shown.args), *(f"{name}={value}" for name, value in shown.kwargs.items())]
        return f"{self.op}({', '.join(words)})".replace("'", "")


def difference(got: list[torch.Tensor], wanted: list[torch.Tensor]) -> str | None:
    """Floats may differ as two sound ways to round would."""
    for position, (ours, theirs) in enumerate(zip(got, wanted, strict=True)):
        tolerance = {torch.float16: 2e-2, torch.bfloat16: 1e-1}.get(theirs.dtype, 1e-4)
        tolerance *= theirs.is_floating_point()
        try:
            torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True)
        except AssertionError as error:
            return f"output {position}: {' '.join(str(error).split())}"
    return None
