"""A server, and how to call it: retries, and errors in the user's terms."""

import hashlib
import os
import random
import time
from collections.abc import Callable
from typing import Any, TypeVar

import grpc

from neutrond import _connection, _errors, _neutronc
from neutrond._exchange import Reply, exchange
from neutrond._files import MAX_PROGRAM_BYTES, PathLike, read_bounded
from neutrond._progress import Listener
from neutrond._text import printable
from neutrond._version import VERSION
from neutrond.v1 import service_pb2

_T = TypeVar("_T")

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 30.0
_ERRORS: dict[int, type[_errors.Error]] = {
    service_pb2.FAILURE_CODE_INVALID_MODEL: _errors.ModelError,
    service_pb2.FAILURE_CODE_UNSUPPORTED_MODEL: _errors.ModelError,
    service_pb2.FAILURE_CODE_INVALID_OPTION: _errors.OptionError,
    service_pb2.FAILURE_CODE_LIMIT_EXCEEDED: _errors.LimitError,
    service_pb2.FAILURE_CODE_TOOLCHAIN_UNAVAILABLE: _errors.ToolchainError,
    service_pb2.FAILURE_CODE_TOOLCHAIN_FAILED: _errors.ToolchainError,
}
_ADVICE = {
    grpc.StatusCode.UNAVAILABLE: "cannot be reached. Check the address, and that neutrond runs there",
    grpc.StatusCode.UNIMPLEMENTED: f"is too old for neutrond {VERSION}, or is no neutrond. Upgrade it",
    grpc.StatusCode.UNAUTHENTICATED: "wants a valid token. Set NEUTROND_TOKEN",
    grpc.StatusCode.PERMISSION_DENIED: "does not allow this. Ask its operator",
    grpc.StatusCode.RESOURCE_EXHAUSTED: "is busy. Try again later, or allow more retries",
    grpc.StatusCode.DEADLINE_EXCEEDED: "did not finish in time. Raise the timeout",
}


class Client:
    """A server and the credentials for it. It holds no connection, and threads may share it.

    What is not given comes from NEUTROND_SERVER, NEUTROND_TOKEN or NEUTROND_TOKEN_FILE, NEUTROND_SERVER_CA,
    NEUTROND_CLIENT_CERT and NEUTROND_CLIENT_KEY. With no server named, calls go to the per-user daemon.
    `timeout` is in seconds, and covers a call with its retries.
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        token: str | None = None,
        server_ca: PathLike | None = None,
        client_cert: PathLike | None = None,
        client_key: PathLike | None = None,
        timeout: float | None = None,
        retries: int = 4,
    ) -> None:
        if retries < 0 or (timeout is not None and not timeout > 0):
            raise _errors.OptionError("`timeout` must be positive, and `retries` cannot be negative.")
        self._server = server or os.environ.get("NEUTROND_SERVER")
        self._credentials = _connection.NO_CREDENTIALS
        if self._server:
            _connection.check_address(self._server)
            self._credentials = _connection.read_credentials(token, server_ca, client_cert, client_key)
        self._timeout = timeout
        self._retries = retries

    def status(self) -> service_pb2.GetStatusResponse:
        """The server's version, toolchains, limits and load."""

        def ask(channel: grpc.Channel, timeout: float | None) -> service_pb2.GetStatusResponse:
            status: service_pb2.GetStatusResponse = channel.unary_unary(
                "/neutrond.v1.CompilerService/GetStatus",
                request_serializer=service_pb2.GetStatusRequest.SerializeToString,
                response_deserializer=service_pb2.GetStatusResponse.FromString,
            )(service_pb2.GetStatusRequest(), metadata=self._credentials.metadata, timeout=timeout)
            return status

        return self._call(ask)

    def _read_model(self, path: PathLike) -> bytes:
        return read_bounded(path, MAX_PROGRAM_BYTES)

    def _submit(self, job: service_pb2.Job, data: bytes, listener: Listener) -> Reply:
        job.input.sha256 = hashlib.sha256(data).digest()
        job.input.size = len(data)
        return self._call(
            lambda channel, timeout: exchange(
                channel, job, data, listener, self._credentials.metadata, timeout
            )
        )

    def _call(self, attempt: Callable[[grpc.Channel, float | None], _T]) -> _T:
        deadline = None if self._timeout is None else time.monotonic() + self._timeout
        tries = 0
        while True:
            address = self._server or _neutronc.start_user_daemon()
            try:
                with _connection.open_channel(address, self._credentials) as channel:
                    return attempt(channel, None if deadline is None else deadline - time.monotonic())
            except grpc.RpcError as error:
                pause = _pause_before_retry(error, tries) if tries < self._retries else None
                if pause is None or (deadline is not None and time.monotonic() + pause >= deadline):
                    advice = _ADVICE.get(error.code(), f"failed with {error.code().name}")
                    details = printable(error.details() or "no details")
                    raise _errors.ServerError(f"The server at {address} {advice}. ({details})") from None
            time.sleep(pause)
            tries += 1


def client_for(server: Client | str | None) -> Client:
    return server if isinstance(server, Client) else Client(server)


def _pause_before_retry(error: grpc.RpcError, tries: int) -> float | None:
    trailers: Any = error.trailing_metadata() or ()
    pushback = str(dict(trailers).get("grpc-retry-pushback-ms", ""))
    busy = error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED and pushback.isdecimal()
    # A proxy whose replica dies resets the stream, which gRPC reports as one of the last three.
    if not busy and error.code().name not in ("UNAVAILABLE", "CANCELLED", "INTERNAL", "UNKNOWN"):
        return None
    # SystemRandom, so that a seeded program neither retries in step with its copies nor loses its sequence.
    backoff = _FIRST_PAUSE_SECONDS * 2.0 ** min(tries, 16) * random.SystemRandom().uniform(0.5, 1)
    return min((int(pushback) / 1000 if busy else 0) + backoff, _LONGEST_PAUSE_SECONDS)


def raise_failure(reply: Reply) -> None:
    if reply.result.HasField("failure"):
        failure = reply.result.failure
        message = "\n".join(map(printable, failure.message.splitlines()))
        raise _ERRORS.get(failure.code, _errors.ServerError)(message, node=failure.node or None)
