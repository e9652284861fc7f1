"""Speaks the gRPC protocol message by message, as a client in another language would."""

import hashlib
import queue
from collections.abc import Iterator
from typing import Any

import grpc

from neutrond.v1 import service_pb2 as pb

SERVICE = "/neutrond.v1.CompilerService/"


def job_for(model: bytes, **fields: Any) -> pb.Job:
    return pb.Job(input=pb.Input(sha256=hashlib.sha256(model).digest(), size=len(model)), **fields)


def proof_of(model: bytes) -> bytes:
    return hashlib.sha256(model + b"neutrond input proof").digest()


def _credentials(token: str) -> tuple[tuple[str, str], ...]:
    return (("authorization", f"Bearer {token}"),) if token else ()


def compile_inline(channel: grpc.Channel, model: bytes, token: str = "", **job: Any) -> pb.Result:
    call = channel.unary_unary(
        SERVICE + "CompileInline",
        pb.CompileInlineRequest.SerializeToString,
        pb.CompileInlineResponse.FromString,
    )
    request = pb.CompileInlineRequest(job=pb.Job(**job), input=model)
    return call(request, timeout=120, metadata=_credentials(token)).result


class Stream:
    """One Compile call. After finish() it has `result`, `data` (all chunks), `stages` and `code`.

    The job goes with the proof of `model`, or with `proof`, or with none.
    """

    def __init__(
        self,
        channel: grpc.Channel,
        job: pb.Job | None,
        model: bytes | None = None,
        *,
        proof: bytes = b"",
        timeout: float = 120,
        token: str = "",
    ):
        self._outbox: queue.Queue[pb.CompileRequest | None] = queue.Queue()
        method = channel.stream_stream(
            SERVICE + "Compile", pb.CompileRequest.SerializeToString, pb.CompileResponse.FromString
        )
        self.call: Any = method(iter(self._outbox.get, None), timeout=timeout, metadata=_credentials(token))
        self.call.add_callback(lambda: self._outbox.put(None))
        self.result = pb.Result()
        self.data = b""
        self.stages: list[str] = []
        self._parts = self._read()
        if job is not None:
            self.send(job=job, input_proof=proof if model is None else proof_of(model))

    def send(self, **part: Any) -> "Stream":
        self._outbox.put(pb.CompileRequest(**part))
        return self

    def close(self) -> "Stream":
        self._outbox.put(None)
        return self

    def wants_upload(self) -> bool:
        """Reads until the daemon asks for the input, or gives a result."""
        return next((part for part in self._parts if part != "progress"), None) == "upload"

    def upload(self, model: bytes, chunk: int = 1 << 20) -> "Stream":
        assert self.wants_upload(), self.result
        for start in range(0, len(model), chunk):
            self.send(chunk=model[start : start + chunk])
        return self

    def finish(self) -> "Stream":
        assert "upload" not in list(self._parts)
        return self

    @property
    def code(self) -> str:
        return str(self.call.code().name)

    def artifact(self, kind: int) -> bytes:
        start = 0
        for artifact in self.result.artifacts:
            if artifact.kind == kind:
                return self.data[start : start + artifact.size]
            start += artifact.size
        raise KeyError(kind)

    def _read(self) -> Iterator[str]:
        try:
            for response in self.call:
                part = response.WhichOneof("part")
                if part == "result":
                    self.result = response.result
                elif part == "progress":
                    self.stages.append(response.progress.stage)
                self.data += response.chunk
                yield part
        except grpc.RpcError:
            return
