"""Parses a .pte file into plain records, and refuses what ExecuTorch's loader would."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tests.harness.flatbuffer import Table

SCALAR_TYPES = {
    0: "uint8",
    1: "int8",
    2: "int16",
    3: "int32",
    4: "int64",
    5: "float16",
    6: "float32",
    7: "float64",
    11: "bool",
}


class BadProgram(Exception):
    """The program would fail, or compute rubbish, in ExecuTorch's runtime or on the NPU."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise BadProgram(complaint)


@dataclass(frozen=True, eq=False)
class Tensor:
    index: int
    dtype: str
    shape: tuple[int, ...]
    dim_order: tuple[int, ...]
    arena: int | None
    offset: int
    data: bytes | None  # A constant, or the initial bytes of planned state.

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def contiguous(self) -> bool:
        return self.dim_order == tuple(range(len(self.shape)))


@dataclass(frozen=True)
class KernelCall:
    op: str
    overload: str
    arguments: list[Any]  # The schema's, then the out tensors, then the return value.


@dataclass(frozen=True)
class DelegateCall:
    backend: str
    payload: bytes
    compile_specs: dict[str, bytes]
    arguments: list[Tensor]


@dataclass(frozen=True)
class Method:
    name: str
    tensors: list[Tensor]
    inputs: list[Any]
    outputs: list[Any]
    calls: list[KernelCall | DelegateCall]
    arena_sizes: tuple[int, ...]  # By memory id.


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, list):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def parse(data: bytes) -> dict[str, Method]:
    require(data[4:8] == b"ET12", "the file identifier is not ET12")
    parser = _Parser(data)
    methods = [parser.method(plan) for plan in parser.root.children(1)]
    return {method.name: method for method in methods}


class _Parser:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.root = Table.root(data)
        self.segment_base = int.from_bytes(data[24:32], "little") if data[8:12] == b"eh00" else 0
        require(self.root.child(5).extent(1)[1], "constant_segment.offsets is missing or empty")

    def method(self, plan: Table) -> Method:
        require(plan.has(7), "the delegates vector is missing")
        arena_sizes = plan.vector(8, "q")
        entries = plan.children(2)
        tensors = {
            i: self._tensor(i, entry.child(1), arena_sizes)
            for i, entry in enumerate(entries)
            if entry.scalar(0, "B") == 5
        }

        def values(indices: tuple[int, ...]) -> list[Any]:
            return [None if i < 0 else tensors.get(i) or plain(entries[i]) for i in indices]

        def plain(entry: Table) -> Any:
            body = entry.child(1)
            readers: dict[int, Callable[[], Any]] = {
                1: lambda: None,
                2: lambda: body.scalar(0, "q"),
                3: lambda: bool(body.scalar(0, "?")),
                4: lambda: float(body.scalar(0, "d")),
                6: lambda: body.string(0),
                7: lambda: values(body.vector(0, "q")),
                8: lambda: list(body.vector(0, "d")),
                9: lambda: list(body.vector(0, "?")),
                10: lambda: values(body.vector(0, "i")),
                11: lambda: values(body.vector(0, "i")),
            }
            return readers[entry.scalar(0, "B")]()

        operators, delegates = plan.children(6), plan.children(7)
        calls: list[KernelCall | DelegateCall] = []
        for instruction in plan.children(5)[0].children(2):
            kind, call = instruction.scalar(0, "B"), instruction.child(1)
            require(kind in (1, 2), "the test runner has no control flow")
            target, arguments = call.scalar(0, "i"), values(call.vector(1, "i"))
            if kind == 1:
                calls.append(KernelCall(operators[target].string(0), operators[target].string(1), arguments))
            else:
                calls.append(self._delegate_call(delegates[target], arguments))
        inputs, outputs = values(plan.vector(3, "i")), values(plan.vector(4, "i"))
        return Method(plan.string(0), list(tensors.values()), inputs, outputs, calls, arena_sizes)

    def _segment(self, index: int) -> tuple[int, int]:
        segment = self.root.children(4)[index]
        start, size = self.segment_base + segment.scalar(0, "Q"), segment.scalar(1, "Q")
        require(start + size <= len(self.data), f"segment {index} ends beyond the file")
        return start, size

    def _tensor(self, index: int, table: Table, arena_sizes: tuple[int, ...]) -> Tensor:
        dtype, shape, order = SCALAR_TYPES[table.scalar(0, "b")], table.vector(2, "i"), table.vector(3, "B")
        require(sorted(order) == list(range(len(shape))), f"tensor {index} has the dim order {order}")
        width = np.dtype(dtype).itemsize
        size, arena, offset, data = math.prod(shape) * width, None, 0, None
        if table.has(6):
            arena, offset = table.child(6).scalar(0, "I"), table.child(6).scalar(1, "I")
            require(0 < arena < len(arena_sizes), f"tensor {index} has the memory id {arena}")
            require(offset + size <= arena_sizes[arena], f"tensor {index} ends beyond its arena")
            require(offset % width == 0, f"tensor {index} is misaligned")
        if buffer := table.scalar(5, "I"):
            store = self.root.children(6)[table.child(9).scalar(0, "Q")] if arena else self.root.child(5)
            start, segment_size = self._segment(store.scalar(0, "I"))
            within = store.vector(1, "Q")[buffer]
            require(within + size <= segment_size, f"the data of tensor {index} ends beyond its segment")
            require((start + within) % width == 0, f"the data of tensor {index} is misaligned")
            data = self.data[start + within : start + within + size]
        return Tensor(index, dtype, shape, order, arena, offset, data)

    def _delegate_call(self, delegate: Table, arguments: list[Any]) -> DelegateCall:
        in_segment, index = delegate.child(1).scalar(0, "b"), delegate.child(1).scalar(1, "I")
        start, size = self._segment(index) if in_segment else self.root.children(3)[index].extent(0)
        require(start % 16 == 0, f"a payload starts at byte {start}, which is no multiple of 16")
        specs = {spec.string(0): spec.blob(1) for spec in delegate.children(2)}
        return DelegateCall(delegate.string(0), self.data[start : start + size], specs, arguments)
