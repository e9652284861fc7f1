"""Whether a call is tried again, and when. docs/connecting.md states the rules, which all clients follow."""

import enum
import random
from dataclasses import dataclass
from typing import Any

import grpc

_RETRY_SECONDS = 60.0
_FIRST_CONTACT_SECONDS = 4.0  # A server that has never answered is more often a mistake.
_LONGEST_STEP_SECONDS = 2.0
# A model that kills daemons must not be offered to the whole fleet.
_MAX_LOST_CONNECTIONS = 8


class FailureKind(enum.Enum):
    BUSY = enum.auto()
    GONE = enum.auto()
    FINAL = enum.auto()


@dataclass(frozen=True)
class CallFailure:
    """How an attempt failed."""

    code: grpc.StatusCode
    details: str
    from_daemon: bool = False  # And not from gRPC or a proxy.
    hint_seconds: float | None = None
    is_draining: bool = False

    @staticmethod
    def of(error: grpc.RpcError) -> "CallFailure":
        pairs: Any = error.trailing_metadata() or ()
        trailers = dict(pairs)
        pushback = str(trailers.get("grpc-retry-pushback-ms", ""))
        hint = int(pushback) / 1000 if pushback.isdecimal() else None
        # A proxy's reset may follow the daemon's trailers, and replace their status.
        from_daemon = "x-request-id" in trailers and error.code() != grpc.StatusCode.CANCELLED
        return CallFailure(
            error.code(), error.details() or "no details", from_daemon, hint, "x-draining" in trailers
        )

    @property
    def kind(self) -> FailureKind:
        match self.code.name:
            case "UNAVAILABLE":
                return FailureKind.GONE
            # A proxy whose replica dies resets the stream, which gRPC reports as one of these.
            case "CANCELLED" | "INTERNAL" | "UNKNOWN" if not self.from_daemon:
                return FailureKind.GONE
            case "RESOURCE_EXHAUSTED" if self.hint_seconds is not None or not self.from_daemon:
                return FailureKind.BUSY
        return FailureKind.FINAL


class Backoff:
    """Of one call."""

    def __init__(self, seconds: float | None, retries: int | None) -> None:
        self._seconds = seconds
        self._retries = retries
        self._pauses = 0
        self._waited = 0.0
        self._step = 0.04
        self._lost_connections = 0

    def note(self, failure: CallFailure, heard: bool, seconds: float) -> None:
        """A daemon's work does not count, or a long conversion would leave no second chance."""
        if not heard:
            self._waited += seconds
        elif failure.kind is FailureKind.GONE and not failure.from_daemon:
            self._lost_connections += 1
        elif failure.is_draining:  # It ends within its own time limit, and its successor may start only then.
            self._waited = 0.0

    def next_pause(self, failure: CallFailure, has_answered: bool) -> float | None:
        default = _RETRY_SECONDS if has_answered else _FIRST_CONTACT_SECONDS
        left = (default if self._seconds is None else self._seconds) - self._waited
        if left <= 0 or self._pauses == self._retries or self._lost_connections >= _MAX_LOST_CONNECTIONS:
            return None
        # A seeded program must neither retry in step with its copies nor lose its sequence.
        pause = min(
            (failure.hint_seconds or 0) + self._step * random.SystemRandom().uniform(0.25, 1.25), left
        )
        self._step = min(2 * self._step, _LONGEST_STEP_SECONDS)
        self._waited += pause
        self._pauses += 1
        return pause
