"""Requests and replies over a serial line that may lose or damage bytes."""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import serial
from serial.tools import list_ports

from neutrond._errors import RunError
from neutrond._progress import Listener
from neutrond._serial.protocol import BAD_CRC, GREETING, FirmwareError, Kind, ReplyFinder, Request
from neutrond._text import counted, printable

_ATTEMPTS = 3
_CHUNK_BYTES = 1024
# A driver takes this much before it has sent any.
_BUFFERED_BYTES = 8192
# The line is quiet if nothing comes for so long.
_QUIET_SECONDS = 0.1
# For every answer but a run's.
_PROMPT_SECONDS = 3.0
# The firmware has no time-out: it waits for ever for the bytes that a frame has lost. These zeros end such a
# frame with a bad CRC, and are skipped between frames.
_FILLER_BYTES = 256


@dataclass(frozen=True)
class Reply:
    payload: bytes
    waited_seconds: float  # From the request until the board began to answer.


@dataclass(frozen=True)
class _Loss:
    """What came in place of a reply."""

    heard: bytes
    is_damaged: bool


class Link:
    """An open port. After an exception it can be asked again, and first brings the firmware back in step."""

    def __init__(self, port: str, baud_rate: int, timeout: float) -> None:
        self._name = printable(port)
        self._baud_rate = baud_rate
        self._run_seconds = timeout
        self._prompt_seconds = min(timeout, _PROMPT_SECONDS)
        self._is_in_step = False
        # What the firmware may still wait for, and may still send, after an interruption.
        self._unsent_bytes = self._unread_bytes = 0
        try:
            self._serial = serial.Serial(
                port,
                baud_rate,
                timeout=_QUIET_SECONDS,
                write_timeout=self._prompt_seconds + self._seconds_for(_BUFFERED_BYTES),
                exclusive=True,
            )
        except (OSError, ValueError) as error:
            raise RunError(f"Cannot open the serial port {self._name}: {_cause_of(error)}") from None

    @property
    def is_open(self) -> bool:
        return bool(self._serial.is_open)

    def close(self) -> None:
        self._serial.close()

    def ask(self, request: Request, listener: Listener, *, may_repeat: bool = True) -> Reply:
        """Sends the request again if it was damaged, and with `may_repeat` also if the reply was."""
        with self._closing_if_broken():
            if not self._is_in_step:
                self._get_in_step(listener)
            for _ in range(_ATTEMPTS):
                try:
                    outcome = self._exchange(request, listener)
                except FirmwareError as error:
                    if error.code != BAD_CRC:
                        raise
                    trouble = "the request arrived damaged (error 0x01)"
                    self._get_in_step(listener)
                    continue
                if isinstance(outcome, Reply):
                    return outcome
                trouble = self._describe(request, outcome)
                self._get_in_step(listener, f"While {request.what}, {trouble}. ")
                if not may_repeat:
                    raise RunError(
                        f"While {request.what} on {self._name}, {trouble}. The model keeps state, which a "
                        "second try would advance twice. Check the cable, and load the program again."
                    )
            raise RunError(
                f"The line to the board on {self._name} loses or damages data. {request.what.capitalize()} "
                f"failed {_ATTEMPTS} times; the last time, {trouble}. Check the cable, and that no other "
                "program reads the port."
            )

    @contextmanager
    def _closing_if_broken(self) -> Iterator[None]:
        try:
            yield
        except serial.SerialTimeoutException:
            self.close()
            raise RunError(f"The port {self._name} takes no more data. Plug the board in again.") from None
        except OSError as error:
            self.close()
            raise RunError(
                f"The connection to the board on {self._name} broke: {error}. Check that it is plugged in, "
                "and that no other program reads the port."
            ) from None

    def _get_in_step(self, listener: Listener, history: str = "") -> None:
        """Leaves the firmware between frames, and proves that it answers."""
        heard = b""
        for attempt in range(2):
            if attempt or self._unsent_bytes:
                self._unsent_bytes += _FILLER_BYTES
                self._send(bytes(self._unsent_bytes), "ending an unfinished upload", listener)
            heard += self._drain()
            try:
                outcome = self._exchange(GREETING, listener)
            except FirmwareError:
                continue
            if isinstance(outcome, Reply):
                return
            heard += outcome.heard
        # An exception's frames keep this object, which must not keep the port locked.
        self.close()
        if heard:
            raise RunError(
                f"{history}The port {self._name} sends {counted(len(heard), 'byte')} that are no reply from "
                f"NXP's model runner, starting with {heard[:60]!r}. Check that the board runs "
                f"executorch_modelrunner, at {self._baud_rate:,} baud, and check the cable."
            )
        raise RunError(
            f"{history}The board on {self._name} does not answer. Press its reset button: the firmware waits "
            "for ever after an interrupted upload or a crash. Check too that this is its debug port, and "
            "that it runs NXP's executorch_modelrunner."
        )

    def _exchange(self, request: Request, listener: Listener) -> Reply | _Loss:
        self._is_in_step = False
        self._unread_bytes = request.most_reply_bytes
        frame, began = request.frame(), time.monotonic()
        self._send(frame, request.what, listener)
        sent = max(time.monotonic(), began + self._seconds_for(len(frame)))
        due = sent + self._seconds_to_answer(request)
        # Endless noise must not put the end off.
        latest = due + self._seconds_for(request.most_reply_bytes) + self._prompt_seconds
        finder, answered = ReplyFinder(request), None
        while True:
            data, now = self._read(), time.monotonic()
            if data:
                answered = answered or now
                if found := finder.add(data):
                    break
                if finder.is_inside_a_frame:
                    due = now + self._prompt_seconds
                    listener("reading the reply", len(finder.heard), 0)
            if now > latest or (not data and (now > due or finder.met_damage)):
                return _Loss(bytes(finder.heard), finder.met_damage or finder.is_inside_a_frame)
        self._is_in_step, self._unread_bytes = True, 0
        kind, payload = found
        if kind == Kind.ERROR:
            raise FirmwareError(self._name, request, payload)
        return Reply(payload, answered - began)

    def _send(self, data: bytes, stage: str, listener: Listener) -> None:
        for start in range(0, len(data), _CHUNK_BYTES):
            self._unsent_bytes = len(data) - start
            listener(stage, start, len(data))
            self._serial.write(data[start : start + _CHUNK_BYTES])
        self._unsent_bytes = 0
        listener(stage, len(data), len(data))

    def _read(self) -> bytes:
        return bytes(self._serial.read(max(1, self._serial.in_waiting)))

    def _drain(self) -> bytes:
        """Reads until the line is quiet, because the firmware does not listen while it sends."""
        latest = time.monotonic() + self._seconds_for(self._unread_bytes) + self._prompt_seconds
        heard = bytearray()
        while time.monotonic() < latest and (data := self._read()):
            heard += data
        return bytes(heard)

    def _seconds_for(self, count: int) -> float:
        """A byte has a start bit and a stop bit."""
        return 10 * count / self._baud_rate

    def _seconds_to_answer(self, request: Request) -> float:
        return self._run_seconds if request.kind == Kind.RUN else self._prompt_seconds

    def _describe(self, request: Request, loss: _Loss) -> str:
        if loss.is_damaged:
            return "the reply arrived damaged"
        if loss.heard:
            return f"{loss.heard[:60]!r} came in place of a reply"
        advice = " (raise `timeout` if the model is that slow)" if request.kind == Kind.RUN else ""
        return f"no reply came in {self._seconds_to_answer(request):g} s{advice}"


def _cause_of(error: Exception) -> str:
    number = getattr(error, "errno", None)
    if number == errno.ENOENT:
        ports = ", ".join(printable(port.device) for port in sorted(list_ports.comports()))
        return f"it does not exist. This machine has {ports or 'none: plug the board in'}."
    if number == errno.EACCES:
        return "permission is denied. Join the group that owns it, usually dialout, and log in again."
    if number in (errno.EAGAIN, errno.EBUSY):
        return "it is in use. Close the terminal program, or the other `Board`, that has it."
    return f"{os.strerror(number) if number else error}."
