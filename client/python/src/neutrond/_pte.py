"""The outline of a .pte file that the compiler wrote: its methods' tensors and delegate calls.

ExecuTorch's own reader goes through JSON and a child process, and takes seconds.
"""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from flatbuffers.number_types import Int32Flags, Uint8Flags, Uint32Flags, Uint64Flags
from flatbuffers.table import Table as FlatTable

from neutrond._errors import ModelError

REFERENCE_BACKEND = "NeutronReferenceBackend"
NEUTRON_BACKEND = "NeutronBackend"

# Members of the schema's unions.
_TENSOR = 5
_TENSOR_LISTS = (10, 11)
_KERNEL_CALL, _DELEGATE_CALL = 1, 2


@dataclass(frozen=True)
class Tensor:
    index: int  # In the method's table of values.
    scalar_type: int
    shape: tuple[int, ...]
    dim_order: tuple[int, ...]
    place: tuple[int, int] | None  # Its arena and offset.

    @property
    def elements(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class DelegateCall:
    instruction: int
    backend: str
    payload: memoryview
    compile_specs: list[tuple[str, bytes]]
    arguments: list[Tensor | None]

    @property
    def is_neutron(self) -> bool:
        return self.backend in (REFERENCE_BACKEND, NEUTRON_BACKEND)

    @property
    def input_count(self) -> int:
        """The third byte of a Neutron payload. The other arguments are outputs."""
        return self.payload[2]


class _Table:
    """A FlatBuffers table, whose fields go by their position in the schema."""

    def __init__(self, data: bytes, offset_at: int) -> None:
        self.data = data
        self._table = FlatTable(data, FlatTable(data, 0).Indirect(offset_at))

    def _offset(self, index: int) -> int:
        return int(self._table.Offset(4 + 2 * index))

    def field(self, index: int) -> int:
        """Its position in the file, or 0 if it is absent."""
        return self._offset(index) and int(self._table.Pos) + self._offset(index)

    def number(self, index: int, kind: type = Uint32Flags) -> int:
        return int(self._table.GetSlot(4 + 2 * index, 0, kind))

    def table(self, index: int) -> "_Table":
        return _Table(self.data, self.field(index))

    def vector(self, index: int) -> int:
        """The position of its length, which its items follow."""
        return int(self._table.Indirect(self.field(index)))

    def numbers(self, index: int, kind: type = Int32Flags) -> tuple[int, ...]:
        offset = self._offset(index)
        return tuple(self._table.GetVectorAsNumpy(kind, offset).tolist()) if offset else ()

    def tables(self, index: int) -> list["_Table"]:
        count = self._offset(index) and self._table.VectorLen(self._offset(index))
        return [_Table(self.data, self.vector(index) + 4 + 4 * i) for i in range(count)]

    def blob(self, index: int) -> memoryview:
        offset = self._offset(index)
        return memoryview(self._table.GetVectorAsNumpy(Uint8Flags, offset) if offset else b"")

    def text(self, index: int) -> str:
        return bytes(self.blob(index)).decode(errors="replace")


class MethodOutline:
    """Inputs and outputs that are not tensors are None."""

    def __init__(self, program: _Table, plan: _Table) -> None:
        self._plan = plan
        self._values = plan.tables(2)
        self._program = program
        self.name = plan.text(0)
        self.inputs = self._tensors(plan.numbers(3))
        self.outputs = self._tensors(plan.numbers(4))
        self.kernels: list[str] = []
        self.delegate_calls: list[DelegateCall] = []
        operators, delegates = plan.tables(6), plan.tables(7)
        self._instructions = plan.tables(5)[0].tables(2)
        for position, instruction in enumerate(self._instructions):
            kind, call = instruction.number(0, Uint8Flags), instruction.table(1)
            if kind == _KERNEL_CALL:
                self.kernels.append(operators[call.number(0)].text(0))
            elif kind == _DELEGATE_CALL:
                delegate = delegates[call.number(0)]
                specs = [(spec.text(0), bytes(spec.blob(1))) for spec in delegate.tables(2)]
                payload, arguments = _payload(program, delegate.table(1)), self._tensors(call.numbers(1))
                self.delegate_calls.append(
                    DelegateCall(position, delegate.text(0), payload, specs, arguments)
                )

    def named_data(self, key: str) -> bytes | None:
        """Of the file that holds this method."""
        with _reading():
            entries = (entry for entry in self._program.tables(7) if entry.text(0) == key)
            return next((bytes(_segment(self._program, entry.number(1))) for entry in entries), None)

    def _tensors(self, indices: tuple[int, ...]) -> list[Tensor | None]:
        return [self._tensor(index) for index in indices]

    def _tensor(self, index: int) -> Tensor | None:
        if self._values[index].number(0, Uint8Flags) != _TENSOR:
            return None
        table = self._values[index].table(1)
        place = (table.table(6).number(0), table.table(6).number(1)) if table.field(6) else None
        return Tensor(
            index, table.number(0, Uint8Flags), table.numbers(2), table.numbers(3, Uint8Flags), place
        )

    @property
    def keeps_state(self) -> bool:
        """Whether a run may depend on earlier ones: it reads planned memory before it has written that."""
        written = {None, *(tensor.place for tensor in self.inputs if tensor)}
        kernels, calls = iter(self.kernels), iter(self.delegate_calls)
        for instruction in self._instructions:
            kind = instruction.number(0, Uint8Flags)
            if kind not in (_KERNEL_CALL, _DELEGATE_CALL):
                return True
            arguments = instruction.table(1).numbers(1)
            if kind == _DELEGATE_CALL:
                count = next(calls).input_count
                reads, writes = self._places(arguments[:count]), self._places(arguments[count:])
            else:
                # A kernel's results stand last, and once more before that unless it works in place or views.
                reads, writes = self._places(arguments[:-1]), self._places(arguments[-1:])
                if not next(kernels).endswith(("_", "et_view")):
                    reads = reads[: len(reads) - len(writes)]
            if not written.issuperset(reads):
                return True
            written.update(writes)
        return False

    def _places(self, indices: tuple[int, ...]) -> list[tuple[int, int] | None]:
        places = []
        for index in indices:
            if self._values[index].number(0, Uint8Flags) in _TENSOR_LISTS:
                places += self._places(tuple(i for i in self._values[index].table(1).numbers(0) if i >= 0))
            elif tensor := self._tensor(index):
                places.append(tensor.place)
        return places

    def cut_after(self, call: DelegateCall) -> bytes:
        """A copy of the file in which this method ends with `call`, and returns that call's arguments."""
        data = bytearray(self._plan.data)
        struct.pack_into("<I", data, self._plan.tables(5)[0].vector(2), call.instruction + 1)
        # Offsets point forwards, and a table's descendants always lie behind it.
        arguments = self._instructions[call.instruction].table(1).vector(1)
        struct.pack_into("<I", data, self._plan.field(4), arguments - self._plan.field(4))
        return bytes(data)


def _payload(program: _Table, reference: _Table) -> memoryview:
    index = reference.number(1)
    if not reference.number(0, Uint8Flags):
        return program.tables(3)[index].blob(0)
    return _segment(program, index)


def _segment(program: _Table, index: int) -> memoryview:
    segment = program.tables(4)[index]
    start = int.from_bytes(program.data[24:32], "little") + segment.number(0, Uint64Flags)
    return memoryview(program.data)[start : start + segment.number(1, Uint64Flags)]


def outline(data: bytes) -> dict[str, MethodOutline]:
    if data[4:8] != b"ET12":
        raise ModelError("This is not a .pte file: it lacks the identifier ET12.")
    with _reading():
        program = _Table(data, 0)
        methods = [MethodOutline(program, plan) for plan in program.tables(1)]
    return {method.name: method for method in methods}


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (struct.error, IndexError, TypeError, ValueError):
        raise ModelError("The .pte file is damaged or cut short. Compile it again.") from None
