"""One Compile call: the job, the upload if the daemon asks for it, and the result."""

import queue
from collections.abc import Iterator
from dataclasses import dataclass

import grpc

from neutrond._errors import ServerError
from neutrond._progress import Listener
from neutrond.v1 import service_pb2

_MAX_CHUNK_BYTES = 2 << 20
_WORTH_REPEATING = (service_pb2.FAILURE_CODE_BUSY, service_pb2.FAILURE_CODE_CANCELLED)


@dataclass(frozen=True)
class Reply:
    """The artifacts of `result` have their data."""

    result: service_pb2.Result

    def artifacts(self, kind: int) -> list[service_pb2.Artifact]:
        return [artifact for artifact in self.result.artifacts if artifact.kind == kind]

    def first(self, kind: int) -> bytes | None:
        return next((artifact.data for artifact in self.artifacts(kind)), None)


def exchange(
    channel: grpc.Channel,
    job: service_pb2.Job,
    data: bytes,
    listener: Listener,
    metadata: tuple[tuple[str, str], ...],
    timeout: float | None,
) -> Reply:
    """Returns a failure that is final. Raises grpc.RpcError for the rest."""
    # gRPC draws requests on a thread of its own. 0 tells it to close our side.
    chunk_sizes: queue.SimpleQueue[int] = queue.SimpleQueue()

    def requests() -> Iterator[service_pb2.CompileRequest]:
        job.closes_on_result = True
        yield service_pb2.CompileRequest(job=job)
        while size := chunk_sizes.get():
            for start in range(0, len(data), size):
                yield service_pb2.CompileRequest(chunk=data[start : start + size])

    call = channel.stream_stream(
        "/neutrond.v1.CompilerService/Compile",
        request_serializer=service_pb2.CompileRequest.SerializeToString,
        response_deserializer=service_pb2.CompileResponse.FromString,
    )(requests(), metadata=metadata, timeout=timeout)
    result = None
    received = bytearray()
    try:
        for response in call:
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
        raise ServerError("The server ended the call without a result. Check that it is a neutrond.")
    _distribute(received, result)
    return Reply(result)


def _distribute(received: bytearray, result: service_pb2.Result) -> None:
    expected = sum(artifact.size for artifact in result.artifacts)
    if len(received) != expected:
        if not result.HasField("failure"):
            raise ServerError(f"The server announced {expected} bytes and sent {len(received)}. Try again.")
        del result.artifacts[:]
    start = 0
    for artifact in result.artifacts:
        artifact.data = bytes(memoryview(received)[start : start + artifact.size])
        start += artifact.size
