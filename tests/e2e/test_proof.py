"""A result goes only to a caller who has the model. Reports publish its digest, size, label and cache key."""

import hashlib

import grpc
import pytest

from neutrond.v1 import report_pb2
from neutrond.v1 import service_pb2 as pb
from tests.e2e.models import chain
from tests.e2e.wire import Stream, compile_inline, job_for, proof_of
from tests.farm.servers import Redis
from tests.harness import wait_until

EVERYTHING = [kind for kind in pb.ArtifactKind.values() if kind != pb.ARTIFACT_KIND_UNSPECIFIED]


@pytest.fixture(params=[16, 600], ids=["checked at once", "checked beside the compile"])
def models(request, tmp_path):
    """Two models of one size."""
    return [chain(tmp_path / "m.pte", "mm", width=request.param, seed=seed).read_bytes() for seed in (1, 2)]


def assert_out_of_reach(channel, job, other):
    """Neither what is public nor the upload of another model gives a byte."""
    for guess in (b"", job.input.sha256, proof_of(other)):
        stream = Stream(channel, job, proof=guess).upload(other).finish()
        assert (stream.code, stream.data) == ("INVALID_ARGUMENT", b"")
        assert not stream.result.report.HasField("summary")
    for upload in (b"", other):
        with pytest.raises(grpc.RpcError, match="SHA-256"):
            compile_inline(channel, upload, input=job.input, label=job.label, artifacts=job.artifacts)


@pytest.mark.parametrize("analyze_only", [False, True])
def test_a_stored_result_needs_the_model(connect, daemon, models, analyze_only):
    model, other = models
    job = job_for(model, label="net", artifacts=EVERYTHING, analyze_only=analyze_only)
    assert Stream(connect(daemon), job, model).upload(model).finish().code == "OK"
    assert_out_of_reach(connect(daemon), job, other)
    daemon.restart()
    assert_out_of_reach(connect(daemon), job, other)
    assert Stream(connect(daemon), job, model).finish().code == "OK"
    assert proof_of(model).hex() not in daemon.log


def test_a_run_in_flight_needs_the_model(connect, start_daemon, held_sdk, models):
    model, other = models
    daemon = start_daemon("--sdk", held_sdk.python, "--sdk-runs", 4)
    channel, job = connect(daemon), job_for(model, artifacts=EVERYTHING)
    owner = Stream(channel, job, model).upload(model)
    wait_until(lambda: held_sdk.runs, "the converter to start")
    waiting = daemon.metrics().total("neutrond_cache_waiting")
    assert_out_of_reach(channel, job, other)
    by_upload = Stream(channel, job).upload(model)
    wait_until(lambda: daemon.metrics().total("neutrond_cache_waiting") == waiting + 1, "it to join")
    held_sdk.release()
    assert owner.finish().code == by_upload.finish().code == "OK"
    assert by_upload.result.report.run.cache == report_pb2.CACHE_OUTCOME_SHARED


def test_a_fleet_shares_a_result_with_whoever_has_the_model(connect, start_daemon, models, tmp_path):
    model, other = models
    redis, job = Redis(tmp_path), job_for(model)
    try:
        first, second = (start_daemon("--redis", redis.url) for _ in range(2))
        Stream(connect(first), job, model).upload(model).finish()
        first.settle()
        assert_out_of_reach(connect(second), job, other)
        assert Stream(connect(second), job, model).finish().code == "OK"
        assert second.metrics().total("neutrond_cache_hits_total", tier="redis") == 1
    finally:
        redis.kill()


def test_a_client_without_a_proof_uploads_and_shares_the_cache(connect, daemon, models):
    model = models[0]
    job = job_for(model)
    miss = Stream(connect(daemon), job).upload(model, chunk=9999).finish()
    daemon.restart()
    channel = connect(daemon)
    runs = [
        Stream(channel, job).upload(model).finish().result.report.run,
        Stream(channel, job, model).finish().result.report.run,
        compile_inline(channel, model).report.run,
    ]
    key = miss.result.report.run.cache_key
    assert {(run.cache, run.cache_key) for run in runs} == {(report_pb2.CACHE_OUTCOME_HIT, key)}
    assert "Removed 2 entries" in daemon.cli.run("cache", "purge", "--key", key).stdout


def test_a_wrong_proof_is_named(connect, daemon, models):
    model = models[0]
    wrong = Stream(connect(daemon), job_for(model), proof=hashlib.sha256().digest()).upload(model).finish()
    assert "input_proof is not" in wrong.result.failure.message
    assert (
        "32 raw bytes" in Stream(connect(daemon), job_for(model), proof=b"x").finish().result.failure.message
    )
    assert Stream(connect(daemon), job_for(model), proof=hashlib.sha256().digest()).wants_upload()
