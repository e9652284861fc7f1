"""Jobs that overlap: sharing, cancellation, overload and shutdown. The SDK double holds them in flight."""

import os
import signal
import time

from grpc_health.v1 import health_pb2, health_pb2_grpc

from neutrond.v1 import report_pb2
from neutrond.v1 import service_pb2 as pb
from tests.e2e.models import chain
from tests.e2e.wire import Stream, job_for
from tests.harness import wait_until


def wait_for(daemon, metric, count, **labels):
    wait_until(
        lambda: daemon.metrics().total(f"neutrond_{metric}", **labels) >= count, f"{count} of {metric}"
    )


def hold(channel, sdk, model, **options):
    """Starts a compile, and returns once the converter has it."""
    runs = len(sdk.runs)
    stream = Stream(channel, job_for(model.read_bytes()), model.read_bytes(), **options).upload(
        model.read_bytes()
    )
    wait_until(lambda: len(sdk.runs) > runs, "the converter to start")
    return stream


def converters_are_gone(sdk):
    return not any(os.path.exists(f"/proc/{pid}") for pid in sdk.process_ids)


def test_identical_requests_share_one_run_which_outlives_its_first_caller(
    connect, start_daemon, held_sdk, whole
):
    daemon = start_daemon("--sdk", held_sdk.python, "--workers", 1, "--max-queued", 0)
    channel, job = connect(daemon), job_for(whole.read_bytes())
    first = hold(channel, held_sdk, whole)
    others = [Stream(channel, job, whole.read_bytes()) for _ in range(20)]
    wait_for(daemon, "cache_waiting", 21)
    assert Stream(channel, job, whole.read_bytes(), timeout=0.5).finish().code == "DEADLINE_EXCEEDED"
    first.call.cancel()
    wait_for(daemon, "requests_total", 2)

    held_sdk.release()
    for stream in others:
        assert (stream.finish().code, stream.result.report.run.cache) == (
            "OK",
            report_pb2.CACHE_OUTCOME_SHARED,
        )
    assert len({stream.artifact(pb.ARTIFACT_KIND_PROGRAM) for stream in others}) == 1
    assert all(stream.stages for stream in others)
    assert len(held_sdk.runs) == 1
    assert daemon.metrics().total("neutrond_received_bytes_total") == whole.stat().st_size


def test_the_last_caller_to_leave_ends_the_run(start_daemon, held_sdk, whole, tmp_path):
    daemon = start_daemon("--sdk", held_sdk.python)
    with daemon.cli.start("compile", whole, "-o", tmp_path / "out.pte") as client:
        wait_until(lambda: held_sdk.runs, "the converter to start")
        client.send_signal(signal.SIGTERM)
    wait_for(daemon, "toolchain_runs_total", 1, outcome="cancelled")
    assert converters_are_gone(held_sdk)

    assert "within 1.00 s" in daemon.cli.compile(whole, tmp_path / "out.pte", "--timeout", 1, status=4).stderr
    wait_until(lambda: daemon.metrics().total("neutrond_jobs_running") == 0, "the job to end")
    assert converters_are_gone(held_sdk)
    assert daemon.metrics().total("neutrond_cache_entries") == 0


def test_a_full_queue_refuses_compiles_but_not_analyses_or_hits(
    connect, start_daemon, held_sdk, whole, tmp_path
):
    daemon = start_daemon("--sdk", held_sdk.python, "--workers", 1, "--max-queued", 1, "--cache-memory", 0)
    daemon.cli.compile(whole, tmp_path / "out.pte", "--toolchain", "reference")
    channel = connect(daemon)
    models = [chain(tmp_path / f"{seed}.pte", "mm", seed=seed) for seed in range(3)]
    running = hold(channel, held_sdk, models[0])
    queued = Stream(channel, job_for(models[1].read_bytes()), models[1].read_bytes()).upload(
        models[1].read_bytes()
    )
    wait_for(daemon, "jobs_queued", 1, lane="compile")

    refused = Stream(channel, job_for(models[2].read_bytes()), models[2].read_bytes()).finish()
    assert (refused.code, refused.result.failure.code) == ("RESOURCE_EXHAUSTED", pb.FAILURE_CODE_BUSY)
    assert int(dict(refused.call.trailing_metadata())["grpc-retry-pushback-ms"]) > 0
    assert "busy" in daemon.cli.compile(models[2], tmp_path / "out.pte", "--retry", 0, status=4).stderr
    daemon.cli.run("analyze", models[2])
    assert "hit" in daemon.cli.compile(whole, tmp_path / "out.pte", "--toolchain", "reference").stdout

    with daemon.cli.start("compile", models[2], "-o", tmp_path / "out.pte") as patient:
        wait_for(daemon, "requests_total", 4, code="RESOURCE_EXHAUSTED")
        held_sdk.release()
        assert patient.wait() == 0
    assert (running.finish().code, queued.finish().code) == ("OK", "OK")


def test_the_memory_budget_counts_what_has_arrived(connect, start_daemon, whole):
    daemon = start_daemon("--job-memory", "1MiB")
    channel, model = connect(daemon), bytes(1 << 20)
    large = Stream(channel, job_for(model), model).upload(model[:-1])
    wait_for(daemon, "reserved_bytes", len(model) - 1)
    assert Stream(channel, job_for(model), model).finish().code == "RESOURCE_EXHAUSTED"
    daemon.cli.run("analyze", whole, "--retry", 0)
    large.call.cancel()
    wait_until(lambda: daemon.metrics().total("neutrond_reserved_bytes") == 0, "the memory to be free")
    assert Stream(channel, job_for(model), model).wants_upload()


def test_sigterm_drains(connect, start_daemon, held_sdk, whole, split):
    daemon = start_daemon("--sdk", held_sdk.python)
    channel = connect(daemon)
    running = hold(channel, held_sdk, whole)
    daemon.process.send_signal(signal.SIGTERM)
    wait_until(lambda: "draining" in daemon.log, "the drain")
    assert (daemon.http_get("/readyz")[0], daemon.http_get("/healthz")[0]) == (503, 200)
    health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health_pb2.HealthCheckResponse.NOT_SERVING
    model = split.read_bytes()
    assert Stream(channel, job_for(model), model).finish().code == "UNAVAILABLE"

    held_sdk.release()
    assert running.finish().code == "OK"
    assert daemon.process.wait(60) == 0


def test_a_drain_has_a_time_limit(connect, start_daemon, held_sdk, whole):
    daemon = start_daemon("--sdk", held_sdk.python, "--drain-timeout", "0.1")
    running = hold(connect(daemon), held_sdk, whole)
    assert daemon.stop() == 0
    assert running.finish().code == "UNAVAILABLE"
    assert converters_are_gone(held_sdk)


def test_the_client_outlives_a_daemon_that_is_killed(start_daemon, held_sdk, whole, tmp_path):
    daemon = start_daemon("--sdk", held_sdk.python)
    with daemon.cli.start("compile", whole, "-o", tmp_path / "out.pte") as client:
        wait_until(lambda: held_sdk.runs, "the converter to start")
        daemon.kill()
        held_sdk.release()
        daemon.start()
        assert client.wait() == 0, client.stderr.read()
    assert b"NeutronBackend" in (tmp_path / "out.pte").read_bytes()


def test_a_long_conversion_does_not_use_up_the_time_to_retry(start_daemon, held_sdk, whole, tmp_path):
    retry_seconds = 5
    first, second, third = (start_daemon("--sdk", held_sdk.python) for _ in range(3))
    link = first.folder / "current"

    def route_to(daemon):
        link.unlink(missing_ok=True)
        link.symlink_to(daemon.address.removeprefix("unix:"))

    route_to(first)
    flags = ["--server", f"unix:{link}", "--retry", retry_seconds]
    with first.cli.start("compile", whole, "-o", tmp_path / "out.pte", *flags) as client:
        wait_until(lambda: held_sdk.runs, "the first run")
        route_to(second)
        first.kill()
        wait_until(lambda: len(held_sdk.runs) == 2, "the second run")
        time.sleep(retry_seconds)
        route_to(third)
        second.kill()
        held_sdk.release()
        assert client.wait() == 0, client.stderr.read()
