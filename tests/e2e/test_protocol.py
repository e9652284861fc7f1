"""The gRPC API, as seen by a client that is not ours."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from neutrond.v1 import report_pb2
from neutrond.v1 import service_pb2 as pb
from tests.e2e.models import chain
from tests.e2e.wire import Stream, compile_inline, job_for
from tests.harness import wait_until


@pytest.fixture
def channel(connect, session_daemon):
    return connect(session_daemon)


def test_health_and_reflection(channel):
    for service in ("", "neutrond.v1.CompilerService"):
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
        assert answer.status == health_pb2.HealthCheckResponse.SERVING
    reflection = ProtoReflectionDescriptorDatabase(channel)
    assert "neutrond.v1.CompilerService" in reflection.get_services()
    assert reflection.FindFileContainingSymbol("neutrond.v1.Report").name == "neutrond/v1/report.proto"


def test_the_digest_comes_first(connect, daemon, example_model):
    channel, model = connect(daemon), example_model.read_bytes()
    miss = Stream(channel, job_for(model, label="first"), model).upload(model, chunk=999).finish()
    hit = Stream(channel, job_for(model, label="second"), model).finish()
    assert (miss.code, hit.code) == ("OK", "OK")
    assert miss.stages[0] == "queued"
    assert hit.stages == []
    assert hit.artifact(pb.ARTIFACT_KIND_PROGRAM) == miss.artifact(pb.ARTIFACT_KIND_PROGRAM)
    assert hit.artifact(pb.ARTIFACT_KIND_PAYLOAD) in hit.artifact(pb.ARTIFACT_KIND_PROGRAM)

    report = report_pb2.Report.FromString(hit.artifact(pb.ARTIFACT_KIND_REPORT))
    assert (report.label, report.run.cache) == ("second", report_pb2.CACHE_OUTCOME_HIT)
    assert len(report.nodes) > len(hit.result.report.nodes) == 0
    (entry,) = [json.loads(line) for line in daemon.log.splitlines() if report.run.request_id in line]
    assert entry.items() >= {"event": "request", "label": "second", "cache": "hit", "code": "OK"}.items()


def test_the_inline_form_gives_the_same_result(channel, split):
    model = split.read_bytes()
    result = compile_inline(channel, model, no_cache=True, artifacts=[pb.ARTIFACT_KIND_PROGRAM])
    streamed = Stream(channel, job_for(model, no_cache=True), model).upload(model).finish()
    assert [artifact.data for artifact in result.artifacts] == [streamed.artifact(pb.ARTIFACT_KIND_PROGRAM)]
    assert len(result.report.partitions) == 2
    for model, code in ((b"", "INVALID_ARGUMENT"), (bytes((4 << 20) + 1), "OUT_OF_RANGE")):
        with pytest.raises(grpc.RpcError) as refusal:
            compile_inline(channel, model)
        assert refusal.value.code().name == code


def test_a_model_larger_than_any_message(channel, tmp_path):
    model = chain(tmp_path / "model.pte", "mm", width=2400).read_bytes()
    stream = Stream(channel, job_for(model), model).upload(model, chunk=4 << 20).finish()
    assert stream.code == "OK"
    assert len(stream.data) == sum(artifact.size for artifact in stream.result.artifacts) > 2 * 2400**2


def test_an_upload_with_the_wrong_digest_poisons_nothing(connect, daemon, whole):
    channel, model = connect(daemon), whole.read_bytes()
    wrong = Stream(channel, job_for(model), model).upload(model[:-1] + b"\xff").finish()
    assert wrong.code == "INVALID_ARGUMENT"
    assert "SHA-256" in wrong.result.failure.message
    assert Stream(channel, job_for(model), model).upload(model).finish().code == "OK"


MISTAKES = {
    "no readable job": lambda channel: Stream(channel, None).close(),
    "as its first message": lambda channel: Stream(channel, None).send(chunk=b"x"),
    "one job": lambda channel: Stream(channel, job_for(b"abc")).upload(b"a").send(job=job_for(b"abc")),
    "ended before": lambda channel: Stream(channel, job_for(b"abc")).upload(b"ab").close(),
    "longer than": lambda channel: Stream(channel, job_for(b"abc")).upload(b"abcd"),
    "32 raw bytes": lambda channel: Stream(channel, pb.Job(input=pb.Input(sha256=b"0" * 64, size=1))),
    "label": lambda channel: Stream(channel, job_for(b"abc", label="x" * 257)),
    "does not know": lambda channel: Stream(
        channel, job_for(b"", options=pb.Options.FromString(b"\xf8\x07\1"))
    ),
    "upgrade the daemon": lambda channel: Stream(channel, job_for(b"abc", artifacts=[99])),
}


@pytest.mark.parametrize("named", MISTAKES)
def test_mistakes_in_the_protocol_are_named(channel, named):
    stream = MISTAKES[named](channel).finish()
    assert (stream.code, stream.result.failure.code) == ("INVALID_ARGUMENT", pb.FAILURE_CODE_INVALID_OPTION)
    assert named in stream.result.failure.message


def test_the_upload_limit_refuses_before_the_upload(connect, start_daemon, whole):
    model = whole.read_bytes()
    channel = connect(start_daemon("--max-upload", len(model)))
    assert Stream(channel, job_for(model), model).upload(model).finish().code == "OK"
    refused = Stream(channel, job_for(model + b"x")).finish()
    assert refused.code == "OUT_OF_RANGE"
    assert (refused.result.failure.seen, refused.result.failure.limit) == (
        f"{len(model) + 1}",
        f"{len(model)}",
    )


@pytest.mark.parametrize(("flag", "limit"), [("--max-nodes", "5"), ("--max-tensor", "255")])
def test_limits_on_the_graph(start_daemon, whole, tmp_path, flag, limit):
    assert limit in start_daemon(flag, limit).cli.compile(whole, tmp_path / "out.pte", status=1).stderr


def test_idle_streams_are_ended_and_give_back_their_memory(connect, start_daemon):
    daemon = start_daemon("--stream-idle", "0.5")
    channel = connect(daemon)
    silent, stalled = Stream(channel, None), Stream(channel, job_for(bytes(1 << 20))).upload(b"a start")
    for stream in (silent.finish(), stalled.finish()):
        assert stream.code == "DEADLINE_EXCEEDED"
        assert "--stream-idle" in stream.result.failure.message
    wait_until(lambda: daemon.metrics().total("neutrond_reserved_bytes") == 0, "the memory to be free")


def test_a_client_that_stops_reading_is_dropped(connect, start_daemon, tmp_path):
    daemon = start_daemon("--stream-idle", "1")
    model = chain(tmp_path / "model.pte", "mm", width=2400)
    daemon.cli.compile(model, tmp_path / "out.pte")
    stream = Stream(connect(daemon), job_for(model.read_bytes()), model.read_bytes())
    wait_until(lambda: daemon.metrics().total("neutrond_requests_total", code="CANCELLED"), "the drop")
    assert stream.finish().code == "CANCELLED"
    wait_until(lambda: daemon.metrics().total("neutrond_open_calls") == 0, "the call to end")


def test_calls_that_are_cancelled_at_any_moment_harm_no_other(connect, start_daemon, example_model):
    daemon = start_daemon()
    channel, model = connect(daemon), example_model.read_bytes()

    def client(seed):
        choose = random.Random(seed)
        for turn in range(25):
            # Few names, so that clients meet in one flight.
            job = job_for(model, options=pb.Options(excluded_nodes=[f"turn{turn}"]))
            timeout = choose.choice([120, choose.uniform(0, 0.03)])
            stream = Stream(channel, job, model, timeout=timeout)
            if stream.wants_upload():
                stream.send(chunk=model[:9999]).send(chunk=model[9999:])
            assert stream.finish().code == "OK" or timeout < 120

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(client, range(6)))
    for metric in ("open_calls", "reserved_bytes", "cache_waiting"):
        wait_until(lambda name=f"neutrond_{metric}": daemon.metrics().total(name) == 0, f"no {metric}")
    assert daemon.stop() == 0


def test_the_daemon_waits_for_a_promised_close_but_not_for_ever(connect, start_daemon, whole):
    daemon = start_daemon("--stream-idle", "1")
    channel, model = connect(daemon), whole.read_bytes()
    job = job_for(model, closes_on_result=True)
    forgetful = Stream(channel, job, model).upload(model).finish()
    assert (forgetful.code, forgetful.result.report.summary.partitions) == ("CANCELLED", 1)
    assert Stream(channel, job, model).close().finish().code == "OK"


def test_the_http_port_serves_nothing_else(session_daemon):
    assert session_daemon.http_get("/healthz") == (200, "ok\n")
    assert session_daemon.http_get("/readyz") == (200, "ready\n")
    assert session_daemon.http_get("/")[0] == 404
