"""One tenant floods the daemon while another works. The SDK double holds the conversions."""

import functools
import os
import shutil
import time

import pytest

from neutrond.v1 import service_pb2 as pb
from tests.e2e.models import chain
from tests.e2e.tenants import OPERATOR, SteppedSdk, Tenant, outcome, token_of, usage, write_tokens
from tests.e2e.wire import Stream, compile_inline
from tests.farm.models import Models
from tests.farm.servers import Redis
from tests.harness import wait_until

MIB = 1 << 20
REFERENCE = {"options": {"toolchain": "reference"}}


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    """Models of one operator, by their width."""
    return functools.cache(functools.partial(Models, tmp_path_factory.mktemp("layers")))


@pytest.fixture
def sdk(tmp_path):
    return SteppedSdk(tmp_path / "sdk")


@pytest.fixture
def redis(tmp_path):
    server = Redis(tmp_path)
    yield server
    server.kill()


@pytest.fixture
def farm(connect, start_daemon, sdk, redis, tmp_path):
    """Starts a replica, and gives it with the tenants audio and vision."""
    common = ["--tokens", write_tokens(tmp_path / "tokens.toml"), "--sdk", sdk.python, "--redis", redis.url]

    def start(*flags, **options):
        # A loaded machine must not make Redis look as if it were down.
        daemon = start_daemon(*common, "--redis-timeout", "1m", *flags, **options)
        return daemon, Tenant("audio", daemon, connect(daemon)), Tenant("vision", daemon, connect(daemon))

    return start


def seeds(models, count):
    return [models[seed] for seed in range(count)]


@pytest.mark.parametrize(
    "limit", [("--max-queued", 4), ("--job-memory", "14MiB")], ids=["a full queue", "full memory"]
)
def test_a_backlog_delays_no_hit_of_any_tenant(connect, farm, layers, limit):
    daemon, audio, vision = farm("--workers", 1, "--cache-memory", 0, *limit)
    stored = layers(1024)[100]
    for tenant in (audio, vision):
        assert outcome(tenant.submit(stored, **REFERENCE)) == "miss"
    daemon.settle()
    audio.flood(seeds(layers(1024), 5))
    assert outcome(audio.ask(layers(1024)[5])) == "RESOURCE_EXHAUSTED"

    for tenant in (audio, vision):
        assert outcome(tenant.ask(stored, **REFERENCE)) == "hit"
        assert outcome(tenant.submit(stored, proof=False, **REFERENCE)) == "hit"
        compile_inline(connect(daemon), stored, token=token_of(tenant.name), **REFERENCE)
    shutil.rmtree(daemon.cache_dir / "entries")
    assert outcome(vision.ask(stored, **REFERENCE)) == "hit"

    hits = [daemon.metrics().total("neutrond_cache_hits_total", tier=tier) for tier in ("disk", "redis")]
    assert hits == [6, 1]
    assert (audio.count("jobs_running"), audio.count("jobs_queued")) == (1, 4)


def test_a_hit_does_not_join_a_queued_job_that_another_replica_has_done(farm, sdk, layers):
    _, audio, _ = farm("--workers", 1)
    other, elsewhere, _ = farm()
    audio.flood(seeds(layers(64), 2))
    sdk.sizes(1)
    done = elsewhere.submit(layers(64)[1])
    sdk.let_go(1)
    assert outcome(done) == "miss"
    other.settle()
    assert outcome(audio.ask(layers(64)[1])) == "hit"
    assert audio.count("jobs_queued") == 1


@pytest.mark.parametrize("proof", [bytes(32), b""], ids=["with a proof", "without"])
def test_an_announcement_holds_only_what_has_come(connect, farm, layers, proof):
    daemon, audio, vision = farm("--stream-idle", "10m")
    job = pb.Job(input=pb.Input(sha256=bytes(32), size=192 * MIB), **REFERENCE)
    channel = connect(daemon)
    slow = [
        Stream(channel, job, proof=proof, token=token_of("audio")).upload(bytes(16384)) for _ in range(20)
    ]
    audio.wait_for("reserved_bytes", len(slow) * 16384)

    for tenant in (audio, vision):
        assert outcome(tenant.submit(layers(1024)[0], **REFERENCE)) == "miss"
        assert outcome(tenant.submit(layers(1024)[0], proof=False, **REFERENCE)) == "hit"
        assert tenant.ask(bytes(64 * MIB), **REFERENCE).wants_upload()
    assert not any(stream.call.done() for stream in slow)


def test_a_trickle_is_ended(connect, start_daemon):
    daemon = start_daemon("--stream-idle", "0.5")
    job = pb.Job(input=pb.Input(sha256=bytes(32), size=192 * MIB))
    trickle = Stream(connect(daemon), job).upload(b"")

    def has_ended():
        trickle.send(chunk=bytes(16384))
        time.sleep(0.05)
        return daemon.metrics().total("neutrond_requests_total")

    wait_until(has_ended, "the daemon to end the upload")
    assert trickle.finish().code == "DEADLINE_EXCEEDED"
    assert "less than 1.5 MiB" in trickle.result.failure.message
    assert daemon.metrics().total("neutrond_reserved_bytes") == 0


def test_stalled_uploads_give_way_to_another_tenants(farm, layers):
    _, audio, vision = farm("--job-memory", "14MiB", "--stream-idle", "10m")
    stalled = []
    for model in seeds(layers(1024), 4):
        stalled.append(audio.ask(model).upload(model[:MIB]))
        audio.wait_for("reserved_bytes", len(stalled) * MIB)
    vision.submit(layers(1024)[0])
    vision.wait_for("conversions_running", 1)
    assert outcome(stalled.pop()) == "RESOURCE_EXHAUSTED"
    assert audio.count("reserved_bytes") == 3 * MIB


def test_a_compile_waits_for_one_conversion_and_a_reference_compile_for_none(farm, sdk, layers, whole):
    _, audio, vision = farm("--workers", 4, "--sdk-runs", 1)
    audio.flood(seeds(layers(64), 20))
    audio.wait_for("conversions_waiting", 3)
    assert audio.count("jobs_queued") == 16
    for tenant in (audio, vision):
        assert outcome(tenant.submit(whole.read_bytes(), **REFERENCE)) == "miss"

    compiling = vision.submit(whole.read_bytes())
    vision.wait_for("conversions_waiting", 1)
    sdk.let_go(0)
    assert sdk.sizes(2) == [1, 2]
    sdk.let_go(1)
    assert outcome(compiling) == "miss"
    assert sdk.sizes(3) == [1, 2, 1]
    assert vision.count("converter_seconds_total") > 0


def test_converters_are_lent_and_then_shared(farm, sdk, layers, tmp_path):
    _, audio, vision = farm("--workers", 8, "--sdk-runs", 2)
    audio.flood(seeds(layers(64), 4))
    audio.wait_for("conversions_waiting", 2)
    assert sdk.sizes(2) == [1, 1]
    vision.flood(chain(tmp_path / "m.pte", "mm", "mm", seed=seed).read_bytes() for seed in range(3))
    vision.wait_for("conversions_waiting", 3)
    for run in range(3):
        sdk.let_go(run)
        sdk.sizes(run + 3)
    assert sdk.sizes(5) == [1, 1, 2, 1, 2]


@pytest.mark.parametrize(
    "limit", [("--max-queued", 4), ("--job-memory", "14MiB")], ids=["a full queue", "full memory"]
)
def test_a_tenant_gets_its_half_of_the_queue_from_the_newest_of_a_flood(farm, layers, limit):
    daemon, audio, vision = farm("--workers", 1, *limit)
    flood = audio.flood(seeds(layers(1024), 5))
    # The first is small enough to run beside the flood's.
    vision.flood([layers(64)[0], *seeds(layers(1024), 2)])
    assert [outcome(stream) for stream in flood[3:]] == ["RESOURCE_EXHAUSTED"] * 2
    assert int(dict(flood[4].call.trailing_metadata())["grpc-retry-pushback-ms"]) > 0
    assert "vision" not in flood[4].result.failure.message

    for tenant, refused in [(audio, 3), (vision, 1)]:
        assert outcome(tenant.ask(layers(1024)[9])) == "RESOURCE_EXHAUSTED"
        assert (tenant.count("jobs_running"), tenant.count("jobs_queued")) == (1, 2)
        assert tenant.count("requests_total", outcome="refused") == refused
    assert daemon.metrics().total("neutrond_jobs_queued") == 4


@pytest.mark.parametrize("tier", ["memory", "disk"])
def test_a_flood_evicts_only_its_own_entries(farm, layers, tier):
    sizes = {"memory": 0, "disk": 0, tier: "4MiB"}
    daemon, audio, vision = farm("--cache-memory", sizes["memory"], "--cache-disk", sizes["disk"])
    assert outcome(vision.submit(layers(64)[0], **REFERENCE)) == "miss"
    if tier == "disk":
        daemon.restart()
        wait_until(lambda: outcome(audio.ask(b"", **REFERENCE)) != "UNAVAILABLE", "the connection")
        wait_until(lambda: outcome(vision.ask(b"", **REFERENCE)) != "UNAVAILABLE", "the connection")
    daemon.settle()
    held = vision.count("cache_bytes", tier=tier)
    for model in seeds(layers(1024), 6):
        assert outcome(audio.submit(model, **REFERENCE)) == "miss"
    daemon.settle()

    assert daemon.metrics().total("neutrond_cache_evictions_total", tier=tier) >= 3
    assert audio.count("cache_bytes", tier=tier) > 3 * MIB, "it has borrowed what was free"
    assert vision.count("cache_bytes", tier=tier) == held > 0
    assert outcome(vision.ask(layers(64)[0], **REFERENCE)) == "hit"
    assert daemon.metrics().total("neutrond_cache_hits_total", tier=tier) == 1


def test_only_an_operator_sees_the_use_of_others(farm, connect, layers):
    daemon, audio, vision = farm("--workers", 1)
    assert outcome(vision.submit(layers(64)[0], **REFERENCE)) == "miss"
    assert outcome(vision.ask(layers(64)[0], **REFERENCE)) == "hit"
    daemon.settle()
    audio.flood(seeds(layers(64), 3))
    audio.wait_for("conversions_running", 1)

    assert list(usage(vision.cli)) == ["vision"]
    assert "audio" not in vision.cli.run("status").stdout
    operator = Tenant(OPERATOR, daemon, connect(daemon)).cli
    seen = usage(operator)
    assert list(seen) == [OPERATOR, "audio", "vision"]
    assert [seen["audio"][field] for field in ("running", "queued", "converting")] == [1, 2, 1]
    assert [int(seen["vision"][field]) for field in ("hits", "misses", "refused")] == [1, 1, 0]
    assert int(seen["vision"]["cacheDiskBytes"]) == vision.count("cache_bytes", tier="disk") > 0
    row = next(line.split() for line in operator.run("status").stdout.splitlines() if "audio" in line)
    assert row[:6] == ["audio", "1", "2", "1", "of", "1"]


def test_the_metrics_name_the_tenants_of_the_present_tokens(farm, layers, tmp_path):
    daemon, audio, _ = farm()

    def named():
        return {labels["tenant"] for _, labels, _ in daemon.metrics().samples if "tenant" in labels}

    assert outcome(audio.submit(layers(64)[0], **REFERENCE)) == "miss"
    assert named() == {"audio", "vision", OPERATOR}
    os.replace(write_tokens(tmp_path / "new.toml", ["vision", "radar"]), tmp_path / "tokens.toml")
    wait_until(lambda: named() == {"vision", "radar", OPERATOR}, "the new tenants")
