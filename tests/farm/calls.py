"""The Compile stream, one step at a time and with no retries, so that a test can stop anywhere in it."""

import hashlib
import queue
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import grpc

from neutrond.v1 import report_pb2, service_pb2
from tests.e2e.wire import proof_of
from tests.harness.daemon import PATIENCE_SECONDS

_CHUNK_BYTES = 1 << 20


def connect(address: str) -> grpc.Channel:
    """A connection of its own, whose window stays small: the daemon must wait for a reader that pauses."""
    options = [
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.http2.bdp_probe", 0),
        ("grpc.enable_http_proxy", 0),
    ]
    return grpc.insecure_channel(address, options)


@dataclass(frozen=True)
class Answer:
    cache: str  # "miss", "hit", "shared" or "bypassed".
    uploaded: bool
    report: report_pb2.Report
    digest: str  # Of the program.


class Call:
    """Sends a job at once. `job` holds fields of the Job message."""

    def __init__(
        self, channel: grpc.Channel, model: bytes, timeout: float = PATIENCE_SECONDS, **job: Any
    ) -> None:
        self._model = model
        self._uploaded = False
        self._outbox: queue.SimpleQueue[service_pb2.CompileRequest | None] = queue.SimpleQueue()
        named = service_pb2.Input(sha256=hashlib.sha256(model).digest(), size=len(model))
        wanted = [service_pb2.ARTIFACT_KIND_PROGRAM]
        self._outbox.put(
            service_pb2.CompileRequest(
                job=service_pb2.Job(input=named, artifacts=wanted, closes_on_result=True, **job),
                input_proof=proof_of(model),
            )
        )
        method = channel.stream_stream(
            "/neutrond.v1.CompilerService/Compile",
            request_serializer=service_pb2.CompileRequest.SerializeToString,
            response_deserializer=service_pb2.CompileResponse.FromString,
        )
        inbox: Any = method(self._requests(), timeout=timeout)
        outbox = self._outbox
        inbox.add_done_callback(lambda _: outbox.put(None))
        self._inbox = inbox
        self._result: service_pb2.Result | None = None

    def upload(self, share: float = 1) -> None:
        """Waits until the daemon asks for the model, and sends this share of it."""
        assert self._next_step() == "upload"
        self._send(self._model[: int(share * len(self._model))])

    def await_result(self) -> service_pb2.Result:
        """Uploads if asked, and stops before the artifacts."""
        while self._result is None:
            if self._next_step() == "upload":
                self._send(self._model)
        return self._result

    def finish(self) -> Answer:
        result = self.await_result()
        program = hashlib.sha256()
        for response in self._inbox:
            program.update(response.chunk)
        cache = report_pb2.CacheOutcome.Name(result.report.run.cache).removeprefix("CACHE_OUTCOME_").lower()
        return Answer(cache, self._uploaded, result.report, program.hexdigest())

    def cancel(self) -> None:
        self._inbox.cancel()

    def _requests(self) -> Iterator[service_pb2.CompileRequest]:
        return iter(self._outbox.get, None)

    def _next_step(self) -> str:
        response = next(response for response in self._inbox if not response.HasField("progress"))
        if response.HasField("result"):
            self._result = response.result
            self._outbox.put(None)
        return str(response.WhichOneof("part"))

    def _send(self, data: bytes) -> None:
        self._uploaded = True
        for start in range(0, len(data), _CHUNK_BYTES):
            self._outbox.put(service_pb2.CompileRequest(chunk=data[start : start + _CHUNK_BYTES]))


def compile_once(address: str, model: bytes, **job: Any) -> Answer:
    with connect(address) as channel:
        return Call(channel, model, **job).finish()
