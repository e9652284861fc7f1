"""A double of NXP's model runner firmware, on a pseudo-terminal of its own. It is no board.

It runs the LiteRT models that the SDK double left in the payloads. Like the firmware, it skips bytes between
frames and has no time-out inside one. It shares no code with the client.
"""

import os
import select
import struct
import threading
import time
import tty
from collections import defaultdict, deque
from collections.abc import Callable

import numpy as np

from tests.harness import runner
from tests.sdk_double import decode

LOAD_MODEL, LOAD_INPUT, RUN, INFO = 1, 2, 3, 4
SCALAR_TYPES = {"uint8": 0, "int8": 1, "int16": 2, "int32": 3, "int64": 4, "float32": 6, "bool": 11}
BANNER = b"\r\nExecuTorch Modelrunner Ready\r\n"

Change = Callable[[bytes], bytes]


def crc16(data: bytes) -> int:
    crc = 0xFFFF
    for byte in data:
        crc ^= byte << 8
        for _ in range(8):
            crc = (crc << 1 ^ 0x1021 if crc & 0x8000 else crc << 1) & 0xFFFF
    return crc


def frame(kind: int, payload: bytes = b"") -> bytes:
    body = struct.pack("<BI", kind, len(payload)) + payload
    return b"\x55\xaa" + body + struct.pack("<H", crc16(body))


def error(code: int, text: bytes = b"") -> bytes:
    return frame(0xC0, bytes([code]) + text)


class _Unplugged(Exception):
    pass


class BoardDouble:
    """Faults are queued by the kind of request, and each strikes once."""

    def __init__(self) -> None:
        self._line, self._device = os.openpty()
        tty.setraw(self._device)
        os.set_blocking(self._line, False)
        self.port = os.ttyname(self._device)
        self.requests: list[int] = []  # The kinds that arrived whole, but for INFO.
        self.microseconds = deque([848])  # Of the next runs. The last repeats.
        self.run_seconds = 0.0  # How long a run really takes.
        # What the line does to a request's payload and CRC. It may lose bytes.
        self.to_requests: dict[int, deque[Change]] = defaultdict(deque)
        self.to_replies: dict[int, deque[Change]] = defaultdict(deque)
        self.in_place_of_replies: bytes | None = None  # As another firmware would.
        self._method: runner.Method | None = None
        self._input: runner.Array | None = None
        self._pending = bytearray()
        self._is_unplugged = False
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def __enter__(self) -> "BoardDouble":
        return self

    def __exit__(self, *exception: object) -> None:
        self.unplug()
        self._thread.join()

    def unplug(self) -> None:
        self._is_unplugged = True

    def reset(self) -> None:
        """Between frames."""
        self._method = self._input = None
        self._write(BANNER)

    def _wait(self, *, to_write: bool) -> None:
        lines = ([], [self._line]) if to_write else ([self._line], [])
        while not any(select.select(*lines, [], 0.02)):
            if self._is_unplugged:
                raise _Unplugged

    def _read(self, count: int) -> bytes:
        while len(self._pending) < count:
            self._wait(to_write=False)
            self._pending += os.read(self._line, 1 << 16)
        data = bytes(self._pending[:count])
        del self._pending[:count]
        return data

    def _write(self, data: bytes) -> None:
        while data:
            self._wait(to_write=True)
            data = data[os.write(self._line, data) :]

    def _serve(self) -> None:
        try:
            while not self._is_unplugged:
                self._serve_one()
        except _Unplugged:
            pass
        finally:
            os.close(self._line)
            os.close(self._device)

    def _serve_one(self) -> None:
        last = b""
        while last != b"\x55\xaa":
            last = last[-1:] + self._read(1)
        header = self._read(5)
        kind, length = struct.unpack("<BI", header)
        if length > 1 << 20:
            return
        if self.to_requests[kind]:
            self._pending[:0] = self.to_requests[kind].popleft()(self._read(length + 2))
        payload = self._read(length)
        is_whole = self._read(2) == struct.pack("<H", crc16(header + payload))
        reply = self._answer(kind, payload) if is_whole else error(0x01)
        if self.to_replies[kind]:
            reply = self.to_replies[kind].popleft()(reply)
        self._write(reply if self.in_place_of_replies is None else self.in_place_of_replies)

    def _answer(self, kind: int, payload: bytes) -> bytes:
        if kind == INFO:
            return frame(0x82, self._specs())
        self.requests.append(kind)
        if kind == LOAD_MODEL:
            self._method, self._input = next(iter(runner.Program(payload, decode).methods.values())), None
            return frame(0x81)
        if kind == LOAD_INPUT:
            if self._method is None:
                return error(0x08, b"no model")
            port = self._method.inputs[0]
            if len(payload) != port.nbytes:
                return error(0x05, b"load_input")
            stored = np.frombuffer(payload, port.dtype).reshape([port.shape[axis] for axis in port.dim_order])
            self._input = stored.transpose(np.argsort(port.dim_order))
            return frame(0x81)
        return self._run() if kind == RUN else error(0x02, b"unknown cmd")

    def _specs(self) -> bytes:
        specs = b""
        for ports in (self._method.inputs, self._method.outputs) if self._method else ():
            specs += bytes([len(ports)])
            for port in ports:
                rank = len(port.shape)
                fields = SCALAR_TYPES[port.dtype], rank, *port.shape, *port.dim_order, port.nbytes
                specs += struct.pack(f"<BB{rank}i{rank}BI", *fields)
        return specs if len(specs) <= 256 else b""

    def _run(self) -> bytes:
        if self._method is None or self._input is None:
            return error(0x08, b"no input")
        outputs, self._input = self._method.run([self._input]), None
        time.sleep(self.run_seconds)
        microseconds = self.microseconds.popleft() if len(self.microseconds) > 1 else self.microseconds[0]
        result = struct.pack("<QB", microseconds, len(outputs))
        for output, port in zip(outputs, self._method.outputs, strict=True):
            rank = len(port.shape)
            result += struct.pack(f"<BB{rank}iI", SCALAR_TYPES[port.dtype], rank, *port.shape, port.nbytes)
            result += output.transpose(port.dim_order).tobytes()
        return frame(0x83, result)
