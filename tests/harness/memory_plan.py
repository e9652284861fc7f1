"""Checks that a memory plan never overwrites a value that is still needed."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tests.harness.pte import DelegateCall, KernelCall, Method, Tensor, require, tensors_in

VIEW = "executorch_prim::et_view"


@dataclass(frozen=True)
class Access:
    name: str
    reads: list[Tensor]
    writes: list[Tensor]
    in_place: bool = False


def _access(call: KernelCall | DelegateCall) -> Access:
    if isinstance(call, DelegateCall):
        inputs = call.payload[2]
        return Access("a delegate call", call.arguments[:inputs], call.arguments[inputs:])
    *operands, returned = call.arguments
    writes = tensors_in(returned)
    if call.op.endswith("_"):
        return Access(call.op, tensors_in(operands), [operands[0], *writes], in_place=True)
    reads = tensors_in(operands)
    return Access(call.op, reads[: len(reads) - len(writes)], writes)


class _Ledger:
    """Knows, for each byte of the arenas, which write filled it last. 0 means none, -1 means state."""

    def __init__(self, method: Method) -> None:
        self.stamps = [np.zeros(size, np.int32) for size in method.arena_sizes]
        self.stamp_of: dict[Tensor, int] = {}
        self.stamp_sizes: Counter[int] = Counter()
        self.bases: dict[Tensor, Tensor] = {}
        self.state: list[Tensor] = []

    def _bytes(self, tensor: Tensor) -> NDArray[np.int32]:
        if tensor.arena is None:
            return np.zeros(0, np.int32)
        return self.stamps[tensor.arena][tensor.offset : tensor.offset + tensor.nbytes]

    def read(self, tensor: Tensor, reader: str) -> None:
        tensor = self.bases.get(tensor, tensor)
        found = self._bytes(tensor)
        if not found.size:
            return
        if not found.any():
            self.state.append(tensor)
            found[:] = -1
        # A tensor that nothing wrote is a view of whatever it first finds in its place.
        expected = self.stamp_of.setdefault(tensor, int(found[0]))
        whole = expected < 0 or self.stamp_sizes[expected] == found.size
        require(whole and (found == expected).all(), f"{reader} reads tensor {tensor.index}, now overwritten")

    def write(self, tensor: Tensor, writer: str) -> None:
        found = self._bytes(tensor)
        require((found >= 0).all(), f"{writer} puts tensor {tensor.index} over state")
        stamp = self.stamp_of[tensor] = len(self.stamp_sizes) + 1
        self.stamp_sizes[stamp] = found.size
        found[:] = stamp


def check(method: Method) -> list[Tensor]:
    """Raises BadProgram for an overlap. Returns the state: the tensors read before any write."""
    ledger = _Ledger(method)
    for tensor in tensors_in(method.inputs):
        ledger.write(tensor, "the caller")
    for call in method.calls:
        if isinstance(call, KernelCall) and call.op == VIEW:
            base, _, view = call.arguments[:3]
            ledger.read(base, VIEW)
            ledger.bases[view] = ledger.bases.get(base, base)
            continue
        access = _access(call)
        for tensor in access.reads:
            ledger.read(tensor, access.name)
        if not access.in_place:
            for tensor in access.writes:
                ledger.write(tensor, access.name)
        for tensor in access.reads + access.writes:
            ledger.read(tensor, f"{access.name}, while it runs,")
    for tensor in tensors_in(method.outputs):
        ledger.read(tensor, "the caller")
    return ledger.state
