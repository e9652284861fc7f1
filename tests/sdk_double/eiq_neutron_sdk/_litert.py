"""As much of the .tflite format as the double needs."""

import struct
from dataclasses import dataclass
from typing import Any

from ._reader import Table

UINT8, INT8, CUSTOM = 3, 9, 32
NAMES = {
    0: "ADD",
    1: "AVERAGE_POOL_2D",
    3: "CONV_2D",
    4: "DEPTHWISE_CONV_2D",
    9: "FULLY_CONNECTED",
    14: "LOGISTIC",
    17: "MAX_POOL_2D",
    18: "MUL",
    19: "RELU",
    22: "RESHAPE",
    25: "SOFTMAX",
    28: "TANH",
    34: "PAD",
    39: "TRANSPOSE",
    41: "SUB",
    60: "PADV2",
    65: "SLICE",
}


@dataclass(eq=False)
class Tensor:
    name: str
    type: int
    shape: tuple[int, ...]
    scales: tuple[float, ...] = ()
    zero_points: tuple[int, ...] = ()
    data: bytes = b""


@dataclass
class Operator:
    code: int
    inputs: list[Tensor]
    outputs: list[Tensor]

    @property
    def name(self) -> str:
        return NAMES.get(self.code, str(self.code))


@dataclass
class Model:
    inputs: list[Tensor]
    outputs: list[Tensor]
    operators: list[Operator]
    description: str = ""
    subgraphs: int = 1


def read(data: bytes) -> Model:
    """Constants come back without their data."""
    root = Table.root(data)
    graph = root.children(2)[0]
    codes = [max(code.scalar(0, "b"), code.scalar(3, "i")) for code in root.children(1)]
    tensors = [
        Tensor(
            t.string(3),
            t.scalar(1, "b"),
            t.vector(0, "i"),
            t.child(4).vector(2, "f"),
            t.child(4).vector(3, "q"),
        )
        for t in graph.children(0)
    ]

    def listed(table: Table, slot: int) -> list[Tensor]:
        return [tensors[i] for i in table.vector(slot, "i") if i >= 0]

    operators = [Operator(codes[op.scalar(0, "I")], listed(op, 1), listed(op, 2)) for op in graph.children(3)]
    return Model(listed(graph, 1), listed(graph, 2), operators)


def write(model: Model) -> bytes:
    operands = [tensor for op in model.operators for tensor in op.inputs + op.outputs]
    tensors = list(dict.fromkeys(operands + model.inputs + model.outputs))

    def indices(listed: list[Tensor]) -> tuple[str, list[int]]:
        return "i", [tensors.index(tensor) for tensor in listed]

    graph = {
        0: [
            {
                0: ("i", t.shape),
                1: t.type,
                2: i + 1,
                3: t.name.encode(),
                4: {2: ("f", t.scales), 3: ("q", t.zero_points)},
            }
            for i, t in enumerate(tensors)
        ],
        1: indices(model.inputs),
        2: indices(model.outputs),
        3: [{0: i, 1: indices(op.inputs), 2: indices(op.outputs)} for i, op in enumerate(model.operators)],
    }
    codes = [
        {0: min(op.code, 127), 1: b"NeutronGraph" if op.code == CUSTOM else b"", 3: op.code}
        for op in model.operators
    ]
    buffers = [{0: data} for data in (b"", *(tensor.data for tensor in tensors))]
    file = bytearray(b"\0\0\0\0TFL3")
    _refer(file, 0, {0: 3, 1: codes, 2: [graph] * model.subgraphs, 3: model.description.encode(), 4: buffers})
    return bytes(file)


def _refer(file: bytearray, reference: int, value: Any) -> None:
    """Appends a table (dict), a list of tables, bytes or a (format, numbers) vector, and points at it."""
    if isinstance(value, dict):
        slots = range(max(value, default=-1) + 1)
        vtable = struct.pack(
            f"<{2 + len(slots)}H",
            4 + 2 * len(slots),
            4 + 4 * len(slots),
            *(4 + 4 * s if s in value else 0 for s in slots),
        )
        file += bytes(-(len(file) + len(vtable)) % 4) + vtable
        start, fields = len(file), [value.get(slot, 0) for slot in slots]
        file += struct.pack("<i", len(vtable))
    else:
        file += bytes(-(len(file) + 4) % 8)
        start, fields = len(file), []
        if isinstance(value, tuple):
            file += struct.pack(f"<I{len(value[1])}{value[0]}", len(value[1]), *value[1])
        elif isinstance(value, bytes):
            file += struct.pack("<I", len(value)) + value + b"\0"
        else:
            file += struct.pack("<I", len(value))
            fields = value
    struct.pack_into("<I", file, reference, start - reference)
    file += b"".join(struct.pack("<i", field if isinstance(field, int) else 0) for field in fields)
    for i, field in enumerate(fields):
        if not isinstance(field, int):
            _refer(file, start + 4 + 4 * i, field)
