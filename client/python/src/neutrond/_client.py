"""A server, and how to call it: retries, and errors in the user's terms."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

import grpc

from neutrond import _connection, _errors, _neutronc
from neutrond._address import parse_address
from neutrond._backoff import Backoff, CallFailure, FailureKind
from neutrond._exchange import Attempt, CutShort, Reply, exchange, get_status, opening_request
from neutrond._files import PathLike, read_bounded
from neutrond._links import Server, server_at
from neutrond._progress import Listener
from neutrond._text import printable
from neutrond._tls import handshake_advice
from neutrond._version import VERSION
from neutrond.v1 import service_pb2

_T = TypeVar("_T")

# Up to this size, reading a model in vain costs too little to ask the daemon for its limit first.
_SMALL_MODEL_BYTES = 32 << 20
_STATUS_SECONDS = 30.0
_PROBE_SECONDS = 1.0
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
    grpc.StatusCode.RESOURCE_EXHAUSTED: "is busy. Try again later, or raise `retry`",
    grpc.StatusCode.DEADLINE_EXCEEDED: "did not finish in time. Raise the timeout",
}


class Client:
    """A server and the credentials for it. Threads may share it, and calls share one connection.

    What is not given comes from NEUTROND_SERVER, NEUTROND_TOKEN or NEUTROND_TOKEN_FILE, NEUTROND_SERVER_CA,
    NEUTROND_CLIENT_CERT, NEUTROND_CLIENT_KEY and NEUTROND_INSECURE_TOKEN. With no server named, calls go to
    the per-user daemon. If NEUTROND_SERVER is set, the environment's token goes to no other server. `timeout`
    is in seconds, and covers a call with its retries. `retry` is the seconds for which a busy or absent
    server is tried again, and `retries` the most times.
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        token: str | None = None,
        insecure_token: bool | None = None,
        server_ca: PathLike | None = None,
        client_cert: PathLike | None = None,
        client_key: PathLike | None = None,
        timeout: float | None = None,
        retry: float | None = None,
        retries: int | None = None,
    ) -> None:
        if not ((retry or 0) >= 0 and (retries or 0) >= 0 and (timeout is None or timeout > 0)):
            raise _errors.OptionError("`timeout` must be positive, and `retry` and `retries` not negative.")
        server = server or os.environ.get("NEUTROND_SERVER")
        self._address = parse_address(server) if server else None
        self._credentials = _connection.NO_CREDENTIALS
        if self._address:
            self._credentials = _connection.read_credentials(
                self._address, token, server_ca, client_cert, client_key
            )
            _connection.guard_token(self._address, self._credentials, insecure_token)
        self._timeout = timeout
        self._retry = retry
        self._retries = retries

    def status(self) -> service_pb2.GetStatusResponse:
        """The server's version, toolchains, limits and load."""
        return self._call(lambda attempt: get_status(attempt, attempt.timeout or _STATUS_SECONDS))

    def _read_model(self, path: PathLike) -> bytes:
        if os.stat(path).st_size <= _SMALL_MODEL_BYTES and os.path.isfile(path):
            return read_bounded(path, _SMALL_MODEL_BYTES)
        try:
            return read_bounded(path, self.status().limits.max_upload_bytes)
        except _errors.LimitError as error:
            raise _errors.LimitError(f"{error} The daemon's --max-upload sets the limit.") from None

    def _submit(self, job: service_pb2.Job, data: bytes, listener: Listener) -> Reply:
        opening = opening_request(job, data)
        return self._call(lambda attempt: exchange(attempt, opening, data, listener), listener)

    def _call(self, send: Callable[[Attempt], _T], listener: Listener | None = None) -> _T:
        deadline = None if self._timeout is None else time.monotonic() + self._timeout
        backoff = Backoff(self._retry, self._retries)
        is_first = True
        while True:
            address = self._address or parse_address(_neutronc.start_user_daemon())
            server = server_at(address, self._credentials)
            with server.borrow() as link:
                may_be_stale, is_first = is_first and link.has_served, False
                began = time.monotonic()
                attempt = Attempt(link, self._credentials.metadata, deadline and deadline - began)
                try:
                    answer = send(attempt)
                except grpc.RpcError as error:
                    failure = CallFailure.of(error)
                except CutShort as error:
                    failure = CallFailure(grpc.StatusCode.UNAVAILABLE, str(error))
                else:
                    server.has_answered = link.has_served = True
                    return answer
                if heard := attempt.heard or failure.from_daemon:
                    server.has_answered = link.has_served = True
                if failure.kind is FailureKind.FINAL:
                    raise _server_error(server, failure)
                server.retire(link)
                if not heard:
                    if may_be_stale:  # The daemon may have restarted since the last call.
                        continue
                    _probe(server, attempt)
            backoff.note(failure, heard, time.monotonic() - began)
            pause = backoff.next_pause(failure, server.has_answered)
            if pause is None or (deadline is not None and time.monotonic() + pause >= deadline):
                raise _server_error(server, failure, heard)
            if listener:
                listener("retry", 0, 0)
            time.sleep(pause)


def client_for(server: Client | str | None) -> Client:
    return server if isinstance(server, Client) else Client(server)


def _probe(server: Server, attempt: Attempt) -> None:
    """A proxy may drop the refusal of a stranger's stream. A unary call is refused in a way that arrives."""
    try:
        get_status(attempt, _PROBE_SECONDS)
        server.has_answered = True
    except grpc.RpcError as error:
        if error.code() == grpc.StatusCode.UNAUTHENTICATED:
            raise _server_error(server, CallFailure.of(error)) from None


def _server_error(server: Server, failure: CallFailure, heard: bool = True) -> _errors.ServerError:
    code = grpc.StatusCode.UNAVAILABLE if failure.kind is FailureKind.GONE else failure.code
    advice = _ADVICE.get(code, f"failed with {code.name}")
    credentials = server.credentials
    if code == grpc.StatusCode.UNAUTHENTICATED and credentials.withheld_for:
        owner = printable(credentials.withheld_for)
        advice = f"wants a token, and yours is only for {owner} (NEUTROND_SERVER). Pass `token`"
    elif not heard:
        uses_tls = _connection.uses_tls(server.address, credentials)
        advice = handshake_advice(failure.details, uses_tls, bool(credentials.client_cert)) or advice
    return _errors.ServerError(
        f"The server at {server.address.text} {advice}. ({printable(failure.details)})"
    )


def raise_failure(reply: Reply) -> None:
    if reply.result.HasField("failure"):
        failure = reply.result.failure
        message = "\n".join(map(printable, failure.message.splitlines()))
        raise _ERRORS.get(failure.code, _errors.ServerError)(message, node=failure.node or None)
