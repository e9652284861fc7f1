"""Parses a .tflite file into plain records."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from tests.harness.flatbuffer import Table
from tests.harness.pte import require

INT32, INT8 = 2, 9


@dataclass(frozen=True, eq=False)
class Tensor:
    index: int
    name: str
    type: int
    shape: tuple[int, ...]
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    data: bytes  # Empty unless the tensor is constant.

    @property
    def quantization(self) -> tuple[tuple[float, ...], tuple[int, ...]]:
        return self.scales, self.zero_points

    def integers(self) -> list[int]:
        return [int(n) for n in np.frombuffer(self.data, np.int32 if self.type == INT32 else np.int8)]


@dataclass(frozen=True)
class Operator:
    name: str
    inputs: list[Tensor]  # Without absent optional ones.
    output: Tensor
    options: Table


@dataclass(frozen=True)
class Model:
    inputs: list[Tensor]
    outputs: list[Tensor]
    operators: list[Operator]


@cache
def _operator_names() -> dict[int, str]:
    from ai_edge_litert.schema_py_generated import BuiltinOperator

    return {code: name for name, code in vars(BuiltinOperator).items() if name.isupper()}


def parse(data: bytes) -> Model:
    require(data[4:8] == b"TFL3", "the partition is not a LiteRT model")
    root = Table.root(data)
    require(len(root.children(2)) == 1, "the partition does not have exactly one subgraph")
    graph, buffers = root.children(2)[0], root.children(4)
    names = [_operator_names()[max(code.scalar(0, "b"), code.scalar(3, "i"))] for code in root.children(1)]
    tensors = [
        Tensor(
            index=index,
            name=table.string(3),
            type=table.scalar(1, "b"),
            shape=table.vector(0, "i"),
            scales=table.child(4).vector(2, "f"),
            zero_points=table.child(4).vector(3, "q"),
            data=buffers[table.scalar(2, "I")].blob(0),
        )
        for index, table in enumerate(graph.children(0))
    ]

    def listed(table: Table, slot: int) -> list[Tensor]:
        return [tensors[i] for i in table.vector(slot, "i") if i >= 0]

    operators = [
        Operator(names[table.scalar(0, "I")], listed(table, 1), listed(table, 2)[0], table.child(4))
        for table in graph.children(3)
    ]
    return Model(listed(graph, 1), listed(graph, 2), operators)
