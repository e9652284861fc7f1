"""Reads an undelegated .pte as a Graph, so that the oracle can judge real models too."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tests.harness import kernels, pte
from tests.numerics.graph import Graph, Grid, Node, Value, emit, in_format
from tests.numerics.quantized import q, quantized_node


def _is_channels_last(tensor: pte.Tensor) -> bool:
    return tensor.dim_order == (0, 2, 3, 1)


def _view(base: Value, tensor: pte.Tensor) -> Value:
    def reshape(data: torch.Tensor, _shape: list[int]) -> torch.Tensor:
        stored = data.permute(0, 2, 3, 1) if base.channels_last else data
        order = list(tensor.dim_order)
        return stored.reshape([tensor.shape[axis] for axis in order]).permute(np.argsort(order).tolist())

    return emit(
        Node("aten::view_copy", "out", reshape, [base, list(tensor.shape)]), _is_channels_last(tensor)
    )[0]


def _constant(tensor: pte.Tensor) -> Value:
    stored = np.frombuffer(tensor.data or b"", tensor.dtype).reshape(
        [tensor.shape[a] for a in tensor.dim_order]
    )
    return Value(torch.tensor(stored.transpose(np.argsort(tensor.dim_order).tolist())))


def _kernel(call: pte.KernelCall, arguments: list[Any]) -> Node:
    returned = call.arguments[-1]
    takes_list = isinstance(call.arguments[-2], list)

    def function(*given: Any) -> list[torch.Tensor]:
        outs = [torch.empty(t.shape, dtype=getattr(torch, t.dtype)) for t in pte.tensors_in(returned)]
        kernels.run(call.op, call.overload, [*given, *([outs] if takes_list else outs)])
        return outs

    return Node(call.op, call.overload, function, arguments)


class _Reader:
    def __init__(self) -> None:
        self.values: dict[pte.Tensor, Value] = {}
        self.latest: dict[tuple[int | None, int], Value] = {}

    def define(self, tensor: pte.Tensor, value: Value) -> None:
        value.channels_last = _is_channels_last(tensor)
        self.values[tensor] = self.latest[tensor.arena, tensor.offset] = value

    def read(self, argument: Any) -> Any:
        if isinstance(argument, list):
            return [self.read(item) for item in argument]
        if not isinstance(argument, pte.Tensor):
            return argument
        if argument not in self.values:
            # A planned tensor that nothing wrote is a view of what was last written in its place.
            base = self.latest.get((argument.arena, argument.offset)) if argument.arena else None
            self.values[argument] = _view(base, argument) if base else _constant(argument)
        return self.values[argument]

    def call(self, call: pte.KernelCall) -> None:
        outputs = pte.tensors_in(call.arguments[-1])
        out_arguments = 1 if isinstance(call.arguments[-2], list) else len(outputs)
        arguments = self.read(call.arguments[: -1 - out_arguments])
        namespace, _, name = call.op.partition("::")
        if name == "quantize_per_tensor":
            results = [q(arguments[0], Grid(*arguments[1:4]))]
        elif namespace == "quantized_decomposed":
            results = emit(quantized_node(name, *arguments))
        else:
            results = emit(_kernel(call, arguments))
        for tensor, value in zip(outputs, results, strict=True):
            self.define(tensor, value)


def read_graph(program: bytes, sample: Sequence[NDArray[Any]], method: str = "forward") -> Graph:
    plan, reader = pte.parse(program)[method], _Reader()
    for tensor, given in zip(plan.inputs, sample, strict=True):
        reader.define(tensor, Value(in_format(torch.tensor(given), _is_channels_last(tensor)), is_input=True))
    for call in plan.calls:
        assert isinstance(call, pte.KernelCall), "the program is delegated"
        reader.call(call)
    return Graph(reader.read(plan.outputs))
