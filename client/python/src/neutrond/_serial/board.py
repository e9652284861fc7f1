"""`Board`."""

import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import torch

from neutrond import _board, _pte
from neutrond._errors import OptionError, RunError
from neutrond._files import PathLike
from neutrond._progress import Listener, listener_for
from neutrond._serial import protocol, timing
from neutrond._serial.protocol import FirmwareError, Kind, Request
from neutrond._serial.timing import Timing
from neutrond._tensors import DTYPES, from_bytes, to_bytes
from neutrond._text import counted, printable
from neutrond.v1 import report_pb2

if TYPE_CHECKING:
    from neutrond._serial.link import Link


class Board:
    """A MIMXRT700-EVK with NXP's model runner firmware, as the `runner` of `run`, `load` and `verify`.

    `profile` describes the firmware: a board profile's path, or the name of one that comes with neutronc.
    `timeout` is the seconds that a run may take. `progress` is as for `compile`, in bytes.
    The port is opened at the first use, and locked until `close`. One thread at a time may use it.
    """

    def __init__(
        self,
        port: PathLike,
        *,
        profile: PathLike = "model-runner",
        baud_rate: int = 115_200,
        timeout: float = 60,
        progress: Listener | bool | None = None,
    ) -> None:
        if not isinstance(port, str | os.PathLike) or not os.fspath(port):
            raise OptionError(f"`port` is {port!r}. Give a serial port, such as /dev/ttyACM0.")
        if not isinstance(baud_rate, int) or baud_rate <= 0:
            raise OptionError(f"`baud_rate` is {baud_rate!r}. Give the firmware's, such as 115200.")
        if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise OptionError(f"`timeout` is {timeout!r}. Give a number of seconds, such as 60.")
        self.port = os.fspath(port)
        self.profile = profile
        self._baud_rate, self._timeout, self._progress = baud_rate, timeout, progress
        self._link: Link | None = None
        # Stands for what the firmware holds: a program's bytes, or one use of them if they keep state.
        self._held: object = None

    def close(self) -> None:
        """Frees the port. The next use opens it again."""
        if self._link is not None:
            self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Board({self.port!r})"

    def _open(self) -> "Link":
        if self._link is None or not self._link.is_open:
            # Only those who have a board need pyserial.
            from neutrond._serial.link import Link

            self._held = None
            self._link = Link(self.port, self._baud_rate, self._timeout)
        return self._link


class BoardMethod:
    """A program's first method on a board. It is checked and uploaded here."""

    def __init__(self, board: Board, program: bytes, name: str, report: report_pb2.Report | None) -> None:
        method = _runnable_method(program, name)
        self._input, *self._outputs = (port for port in (*method.inputs, *method.outputs) if port)
        if mismatches := _board.mismatches(board.profile, program):
            listed = "".join(f"  {printable(text)}.\n" for text in mismatches)
            raise RunError(
                f"The program does not suit the firmware that the profile {printable(str(board.profile))} "
                f"describes, so it was not sent:\n{listed}"
                "Pass that profile to `compile` as `board`, which fits a model to the pools. If you have "
                "changed the firmware, give `Board` your own `profile`."
            )
        self._board, self._program = board, program
        self._keeps_state = method.keeps_state
        self._token = object() if self._keeps_state else program
        self._estimate = _estimate_of(report, name)
        self._runs: list[float] = []
        self._is_state_known = True
        with listener_for(board._progress) as listener:
            self._upload_unless_held(listener)

    @property
    def timing(self) -> Timing | None:
        return Timing(tuple(self._runs), self._estimate) if self._runs else None

    @property
    def last_timing(self) -> Timing:
        return Timing((self._runs[-1],), self._estimate)

    def execute(self, arguments: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        data = to_bytes(arguments[0], self._input.dim_order)
        with listener_for(self._board._progress) as listener:
            try:
                return self._run(data, listener)
            except FirmwareError as error:
                # The board may have been reset since the upload.
                if error.code != protocol.NO_MODEL:
                    raise
                self._board._held = None
            return self._run(data, listener)

    def _upload_unless_held(self, listener: Listener) -> "Link":
        link = self._board._open()
        is_held = self._board._held == self._token
        if is_held and self._is_state_known:
            return link
        if self._keeps_state and self._runs:
            raise RunError(
                f"The model's state on {printable(self._board.port)} is lost: since the last run the "
                "board was reset or given another program, the port was closed, or a run failed. Load the "
                "program again."
            )
        self._board._held = None
        link.ask(Request(Kind.LOAD_MODEL, "uploading the program", payload=self._program), listener)
        self._board._held, self._is_state_known = self._token, True
        return link

    def _run(self, data: bytes, listener: Listener) -> list[torch.Tensor]:
        link = self._upload_unless_held(listener)
        link.ask(Request(Kind.LOAD_INPUT, "uploading the input", payload=data), listener)
        self._is_state_known = not self._keeps_state
        request = Request(Kind.RUN, "running the program", Kind.RESULT, protocol.result_bytes(self._outputs))
        reply = link.ask(request, listener, may_repeat=not self._keeps_state)
        result = protocol.parse_result(reply.payload, self._outputs)
        if result is None:
            self._board._held = None
            raise RunError(
                f"The board on {printable(self._board.port)} returned other outputs than the program has. "
                "Check that no other program uses the port, and that the firmware is NXP's model runner."
            )
        self._is_state_known = True
        seconds, parts = result
        has_wrapped = reply.waited_seconds >= timing.WRAP_SECONDS
        self._runs.append(reply.waited_seconds if has_wrapped else seconds)
        return [
            from_bytes(part, DTYPES[port.scalar_type], port.shape, port.dim_order)
            for part, port in zip(parts, self._outputs, strict=True)
        ]


def _runnable_method(program: bytes, name: str) -> _pte.MethodOutline:
    methods = _pte.outline(program)
    first = next(iter(methods), None)
    if name != first:
        raise OptionError(
            f"The model runner runs only a program's first method, {first!r}, and not {name!r}."
        )
    method = methods[name]
    if any(call.backend == _pte.REFERENCE_BACKEND for call in method.delegate_calls):
        raise RunError(
            "This program comes from the reference toolchain. It holds no NPU microcode, so it runs only on "
            'a host. Compile it with board="model-runner", on a server that has NXP\'s SDK.'
        )
    if len(method.inputs) != 1:
        raise OptionError(
            f"The model runner can set only one input, and {name!r} takes {len(method.inputs)}. Join them in "
            "one tensor, or keep state in the model's buffers."
        )
    if None in method.inputs or None in method.outputs:
        raise OptionError(f"The model runner takes and returns only tensors, and {name!r} has other values.")
    if len(method.outputs) > protocol.MAX_OUTPUTS:
        raise OptionError(
            f"The model runner returns at most {protocol.MAX_OUTPUTS} outputs, and {name!r} has "
            f"{counted(len(method.outputs), 'output')}. Join some."
        )
    return method


def _estimate_of(report: report_pb2.Report | None, name: str) -> report_pb2.TimeEstimate | None:
    """One that leaves out delegate calls would mislead."""
    for method in report.methods if report else ():
        estimate = method.estimated_time
        if method.name == name and estimate.HasField("total") and not estimate.uncounted_calls:
            return estimate.total
    return None
