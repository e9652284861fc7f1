"""The calls of the API, each made once."""

import hashlib
import queue
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import grpc

from neutrond._errors import ServerError
from neutrond._links import Link
from neutrond._progress import Listener
from neutrond.v1 import service_pb2

_MAX_CHUNK_BYTES = 2 << 20
_FITS_IN_A_SOCKET = 128 << 10
_STALL_SECONDS = 20
_PROOF_SUFFIX = b"neutrond input proof"
_WORTH_REPEATING = (service_pb2.FAILURE_CODE_BUSY, service_pb2.FAILURE_CODE_CANCELLED)


@dataclass
class Attempt:
    """What one attempt goes over."""

    link: Link
    metadata: tuple[tuple[str, str], ...]
    timeout: float | None
    heard: bool = False  # A message has come.


class CutShort(Exception):
    """A proxy whose replica dies may end the stream with no status, which gRPC takes for OK."""


@dataclass(frozen=True)
class Reply:
    """The artifacts of `result` have their data."""

    result: service_pb2.Result

    def artifacts(self, kind: int) -> list[service_pb2.Artifact]:
        return [artifact for artifact in self.result.artifacts if artifact.kind == kind]

    def first(self, kind: int) -> bytes | None:
        return next((artifact.data for artifact in self.artifacts(kind)), None)


def get_status(attempt: Attempt, timeout: float) -> service_pb2.GetStatusResponse:
    status: service_pb2.GetStatusResponse = attempt.link.channel.unary_unary(
        "/neutrond.v1.CompilerService/GetStatus",
        request_serializer=service_pb2.GetStatusRequest.SerializeToString,
        response_deserializer=service_pb2.GetStatusResponse.FromString,
    )(service_pb2.GetStatusRequest(), metadata=attempt.metadata, timeout=timeout)
    return status


def opening_request(job: service_pb2.Job, data: bytes) -> service_pb2.CompileRequest:
    digest = hashlib.sha256(data)
    opening = service_pb2.CompileRequest(job=job)
    opening.job.input.sha256 = digest.digest()
    opening.job.input.size = len(data)
    opening.job.closes_on_result = True
    digest.update(_PROOF_SUFFIX)
    opening.input_proof = digest.digest()
    return opening


def exchange(attempt: Attempt, opening: service_pb2.CompileRequest, data: bytes, listener: Listener) -> Reply:
    """Returns a failure that is final. Raises grpc.RpcError or CutShort for the rest."""
    # gRPC draws requests on a thread of its own. 0 tells it to close our side.
    chunk_sizes: queue.SimpleQueue[int] = queue.SimpleQueue()

    def chunks(size: int) -> Iterator[service_pb2.CompileRequest]:
        return (service_pb2.CompileRequest(chunk=data[at : at + size]) for at in range(0, len(data), size))

    def requests() -> Iterator[service_pb2.CompileRequest]:
        yield opening
        may_stall = attempt.link.is_socket and len(data) > _FITS_IN_A_SOCKET
        while size := chunk_sizes.get():
            yield from _guarded(chunks(size), give_up) if may_stall else chunks(size)

    def give_up() -> None:
        attempt.link.is_stuck = True
        call.cancel()

    call = attempt.link.channel.stream_stream(
        "/neutrond.v1.CompilerService/Compile",
        request_serializer=service_pb2.CompileRequest.SerializeToString,
        response_deserializer=service_pb2.CompileResponse.FromString,
    )(requests(), metadata=attempt.metadata, timeout=attempt.timeout)
    result = None
    received = bytearray()
    try:
        for response in call:
            attempt.heard = True
            match response.WhichOneof("part"):
                case "upload":
                    listener("upload", 0, 0)
                    chunk_sizes.put(min(response.upload.chunk_bytes or _MAX_CHUNK_BYTES, _MAX_CHUNK_BYTES))
                case "progress":
                    listener(response.progress.stage, response.progress.done, response.progress.total)
                case "result":
                    result = response.result
                    chunk_sizes.put(0)
                case "chunk":
                    received += response.chunk
    except grpc.RpcError:
        if result is None or not result.HasField("failure") or result.failure.code in _WORTH_REPEATING:
            raise
    finally:
        # After an interrupt, this is what stops the daemon's work.
        call.cancel()
        chunk_sizes.put(0)
    if result is None:
        raise CutShort("the call ended without a result")
    _distribute(received, result)
    return Reply(result)


def _guarded(
    requests: Iterator[service_pb2.CompileRequest], give_up: Callable[[], None]
) -> Iterator[service_pb2.CompileRequest]:
    """gRPC's pings wait behind a blocked write. TCP gives up by itself, and a Unix socket never does."""
    goes_on: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def watch() -> None:
        try:
            while goes_on.get(timeout=_STALL_SECONDS):
                pass
        except queue.Empty:
            give_up()

    threading.Thread(target=watch, daemon=True).start()
    try:
        for request in requests:
            yield request
            goes_on.put(True)
    finally:
        goes_on.put(False)


def _distribute(received: bytearray, result: service_pb2.Result) -> None:
    expected = sum(artifact.size for artifact in result.artifacts)
    if len(received) != expected:
        if not result.HasField("failure"):
            mismatch = f"announced {expected} bytes and sent {len(received)}"
            if len(received) < expected:
                raise CutShort(f"it {mismatch}")
            raise ServerError(f"The server {mismatch}.")
        del result.artifacts[:]
    start = 0
    for artifact in result.artifacts:
        artifact.data = bytes(memoryview(received)[start : start + artifact.size])
        start += artifact.size
