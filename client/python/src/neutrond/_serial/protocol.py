"""The frames of NXP's executorch_modelrunner firmware, and what its error codes mean."""

import binascii
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from neutrond import _pte
from neutrond._errors import RunError
from neutrond._tensors import DTYPES
from neutrond._text import printable

_SYNC = b"\x55\xaa"
_HEADER = struct.Struct("<2sBI")
_CRC = struct.Struct("<H")
_RESULT_HEADER = struct.Struct("<QB")

MAX_OUTPUTS = 255


class Kind(IntEnum):
    LOAD_MODEL = 0x01
    LOAD_INPUT = 0x02
    RUN = 0x03
    INFO = 0x04
    OK = 0x81
    SPECS = 0x82
    RESULT = 0x83
    ERROR = 0xC0


@dataclass(frozen=True)
class Request:
    kind: Kind
    what: str  # For messages, after "while".
    reply: Kind = Kind.OK
    most_reply_bytes: int = 0
    payload: bytes = b""

    def frame(self) -> bytes:
        start = _HEADER.pack(_SYNC, self.kind, len(self.payload)) + self.payload
        return start + _crc_of(start)


GREETING = Request(Kind.INFO, "greeting the firmware", Kind.SPECS, 256)


def _crc_of(start: bytes | bytearray) -> bytes:
    return _CRC.pack(binascii.crc_hqx(start[len(_SYNC) :], 0xFFFF))


class ReplyFinder:
    """Finds a request's reply among the firmware's banner, noise, and late replies to earlier requests."""

    def __init__(self, request: Request) -> None:
        # An error has a code and 48 bytes of text.
        self._most = {request.reply: request.most_reply_bytes, Kind.ERROR: 49}
        self._start = 0
        self.heard = bytearray()
        self.met_damage = False

    @property
    def is_inside_a_frame(self) -> bool:
        return len(self.heard) - self._start >= _HEADER.size

    def add(self, data: bytes) -> tuple[Kind, bytes] | None:
        heard = self.heard
        heard += data
        while (start := heard.find(_SYNC, self._start)) >= 0:
            self._start = start
            if not self.is_inside_a_frame:
                return None
            _, kind, length = _HEADER.unpack_from(heard, start)
            if length <= self._most.get(kind, -1):
                end = start + _HEADER.size + length
                if len(heard) < end + _CRC.size:
                    return None
                if heard[end : end + _CRC.size] == _crc_of(heard[start:end]):
                    return Kind(kind), bytes(heard[start + _HEADER.size : end])
                self.met_damage = True
            self._start += 1
        self._start = max(self._start, len(heard) - 1)
        return None


def _description(output: _pte.Tensor) -> tuple[bytes, int]:
    """What precedes an output's data in a result, and that data's length."""
    rank, length = len(output.shape), output.elements * DTYPES[output.scalar_type].itemsize
    return struct.pack(f"<BB{rank}iI", output.scalar_type, rank, *output.shape, length), length


def result_bytes(outputs: Sequence[_pte.Tensor]) -> int:
    return _RESULT_HEADER.size + sum(len(start) + length for start, length in map(_description, outputs))


def parse_result(result: bytes, outputs: Sequence[_pte.Tensor]) -> tuple[float, list[bytes]] | None:
    """The seconds and each output's data. None if the result does not describe these outputs."""
    if len(result) != result_bytes(outputs):
        return None
    microseconds, count = _RESULT_HEADER.unpack_from(result)
    at, parts = _RESULT_HEADER.size, []
    for start, length in map(_description, outputs):
        if not result.startswith(start, at):
            return None
        at += len(start) + length
        parts.append(result[at - length : at])
    return (microseconds / 1e6, parts) if count == len(outputs) else None


BAD_CRC = 0x01
NO_MODEL = 0x08

_CORRECT_PROFILE = "Enlarge it in the firmware's source, or give `Board` a `profile` with its true size."
_UNREADABLE = "The file is damaged, or is newer than the firmware's ExecuTorch. Compile it again."
_MEANINGS = {
    BAD_CRC: "The request arrived damaged. Check the cable.",
    0x02: "The firmware does not know the request, or finds it too long. Check that it is NXP's "
    "executorch_modelrunner, and that `profile` describes it.",
    0x03: f"The program is too large for the firmware's buffer. {_CORRECT_PROFILE}",
    0x04: "The model does not load. Check that `profile` has the firmware's SDK and ExecuTorch release.",
    0x05: f"The input has the wrong size, or is too large for the firmware's buffer. {_CORRECT_PROFILE}",
    0x06: "The NPU does not start. Switch the board off and on, and check the firmware's Neutron libraries.",
    0x07: "The run failed, or its result is too large for the firmware's buffer. A run fails if a CPU kernel "
    "refuses its arguments, or the NPU's driver its microcode. Check `profile` against the firmware.",
    NO_MODEL: "The firmware no longer has the program or its input, so the board has been reset.",
    0x10: f"The program does not parse. {_UNREADABLE}",
    0x11: f"The program has no method that the firmware can find. {_UNREADABLE}",
    0x12: f"The description of the program's method does not parse. {_UNREADABLE}",
    0x13: f"The firmware's method pool is too small. {_CORRECT_PROFILE}",
    0x14: "The method does not load. Most often the firmware lacks a CPU kernel: compare `neutronc inspect` "
    "with its RegisterKernels.cpp. Or its method pool has no room for the runtime's own tables, or its "
    "driver is from another SDK.",
}


class FirmwareError(RunError):
    """The firmware answered with an error."""

    def __init__(self, port: str, request: Request, payload: bytes) -> None:
        self.code = payload[0] if payload else 0
        words = f" ({printable(payload[1:].decode(errors='replace'))})" if payload[1:] else ""
        meaning = _MEANINGS.get(
            self.code, "The code is unknown here: look it up in the firmware's protocol.h."
        )
        super().__init__(
            f"The board on {port} gave the error 0x{self.code:02X}{words} while {request.what}. {meaning}"
        )
