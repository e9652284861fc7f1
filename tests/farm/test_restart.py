"""A restart fails no build."""

import signal
from contextlib import ExitStack

import grpc
import pytest

from tests.farm.calls import Call, compile_once, connect
from tests.farm.load import both_clients, steady_load
from tests.farm.servers import load_balancer, total
from tests.harness import DaemonFailed, free_port, wait_until

REFERENCE = {"toolchain": "reference"}


@pytest.fixture
def drain_with_a_job(sdk, go_ahead, small):
    """Gives the daemon a conversion that waits for `go_ahead`, and then SIGTERM. Returns that call."""

    def drain(daemon):
        runs = len(sdk.runs)
        running = Call(stack.enter_context(connect(daemon.address)), small[500 + runs])
        running.upload()
        wait_until(lambda: len(sdk.runs) > runs, "the converter")
        daemon.process.send_signal(signal.SIGTERM)
        wait_until(lambda: daemon.events("draining"), "the drain")
        return running

    with ExitStack() as stack:
        yield drain


def test_a_draining_daemon_serves_hits_and_shared_runs(start_daemon, drain_with_a_job, sdk, go_ahead, small):
    daemon = start_daemon("--sdk", sdk.python, "--cache-memory", 0)
    stored = compile_once(daemon.address, small[0], options=REFERENCE)
    running = drain_with_a_job(daemon)

    hit = compile_once(daemon.address, small[0], options=REFERENCE)
    assert (hit.cache, hit.digest) == ("hit", stored.digest)
    with pytest.raises(grpc.RpcError, match="UNAVAILABLE") as refusal:
        compile_once(daemon.address, small[1], options=REFERENCE)
    assert "x-draining" in dict(refusal.value.trailing_metadata())
    with connect(daemon.address) as channel:
        sharing = Call(channel, small[500])
        wait_until(lambda: total([daemon], "cache_waiting") == 3, "two requests and their partition")
        go_ahead.touch()
        assert (running.finish().cache, sharing.finish().cache) == ("miss", "shared")
    assert daemon.process.wait(60) == 0


@pytest.mark.parametrize("kind", ["socket", "port"])
def test_a_successor_takes_the_addresses_and_the_folder_during_a_drain(
    start_daemon, drain_with_a_job, sdk, go_ahead, small, kind
):
    old = start_daemon("--sdk", sdk.python, listen=f"127.0.0.1:{free_port()}" if kind == "port" else None)
    compile_once(old.address, small[0], options=REFERENCE)
    running = drain_with_a_job(old)
    unfinished = old.cache_dir / "incoming/0.unfinished"
    unfinished.touch()

    same = {"listen": old.address, "cache_dir": old.cache_dir, "http_port": old.http_port}
    new = start_daemon("--sdk", sdk.python, **same)
    wait_until(lambda: new.events("listening") or not new.alive, "the successor")
    assert [compile_once(new.address, small[i], options=REFERENCE).cache for i in (0, 1)] == ["hit", "miss"]
    assert (total([new], "requests_total"), new.http_get("/readyz")[0]) == (2, 200)
    assert old.alive
    assert unfinished.exists(), "it may be a write of the old daemon's"

    go_ahead.touch()
    result = running.finish()
    assert old.process.wait(60) == 0
    again = compile_once(new.address, small[500])
    assert (again.cache, again.digest, len(sdk.runs)) == ("hit", result.digest, 1)


def test_a_daemon_that_is_not_draining_keeps_its_address(start_daemon):
    for first in (start_daemon(), start_daemon(listen=f"127.0.0.1:{free_port()}")):
        with pytest.raises(DaemonFailed, match=r"exited with 1\n.*cannot listen"):
            start_daemon(listen=first.address)
        first.cli.run("status")


def test_restarts_in_place_under_load_fail_no_request(start_daemon, small, expected, tmp_path):
    """As systemd makes them: the next daemon starts once the last has ended."""
    daemon = start_daemon(listen=f"127.0.0.1:{free_port()}")
    with steady_load(both_clients(daemon.address), small, expected, tmp_path) as go_on:
        for _ in range(2):
            assert daemon.stop() == 0
            daemon.start()
            go_on()


def test_a_rolling_restart_under_load_fails_no_request(
    start_daemon, drain_with_a_job, redis, signing_key, sdk, go_ahead, small, expected, tmp_path
):
    """Each replica has a conversion that outlasts the whole restart."""
    flags = ("--sdk", sdk.python, *redis.flags, "--redis-signing-key", signing_key)
    replicas = [start_daemon(*flags) for _ in range(3)]
    running, successors = [], []
    with (
        load_balancer(replicas) as address,
        steady_load(both_clients(address), small, expected, tmp_path) as go_on,
    ):
        for old in replicas:
            running.append(drain_with_a_job(old))
            successors.append(start_daemon(*flags, listen=old.address, cache_dir=old.cache_dir))
            go_on()
        go_ahead.touch()
        assert [call.finish().cache for call in running] == ["miss"] * 3
        assert [old.process.wait(60) for old in replicas] == [0] * 3
    assert len(sdk.runs) == 3
    assert total(successors, "requests_total", code="OK") > 0
    assert total(successors, "cache_damaged_total") + total(successors, "cache_errors_total") == 0
