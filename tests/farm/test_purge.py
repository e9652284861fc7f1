"""A purged result does not come back."""

import os
import shutil
import signal
import subprocess

import pytest

from tests.e2e.models import chain
from tests.farm.calls import Call, compile_once, connect
from tests.farm.servers import total
from tests.harness import NEUTRONC, free_port, wait_until

NOBODY = 65534


@pytest.fixture
def start_replica(start_daemon, redis, signing_key, sdk):
    sdk.behave(repeatable=False)  # So that each conversion's result can be told from the last one's.
    flags = ("--sdk", sdk.python, *redis.flags, "--redis-signing-key", signing_key, "--redis-lease", 60)
    return lambda *more: start_daemon(*flags, *more)


def ask(daemon, model, **job):
    answer = compile_once(daemon.address, model, **job)
    daemon.settle()
    return answer


def purge(daemon, answer):
    return daemon.cli.run("cache", "purge", "--key", answer.report.run.cache_key).stdout


def test_a_result_takes_its_partitions_along_and_no_others(start_daemon, sdk, small, tmp_path):
    daemon = start_daemon("--sdk", sdk.python)
    model = chain(tmp_path / "split.pte", "mm", "sin", "mm").read_bytes()
    bad = ask(daemon, model)
    partitions = len(sdk.runs)
    ask(daemon, small[0])
    daemon.restart()
    assert f"Removed {1 + partitions} entries" in purge(daemon, bad)
    again = ask(daemon, model)
    assert (again.cache, again.report.run.reused_partitions) == ("miss", 0)
    assert ask(daemon, small[0], options={"int8_inputs": True}).report.run.reused_partitions == 1
    assert len(sdk.runs) == 2 * partitions + 1


@pytest.mark.parametrize("selection", ["--key", "--sdk", "--all"])
def test_one_purge_reaches_every_replica(start_replica, sdk, small, selection):
    replicas = maker, holder, taker = [start_replica() for _ in range(3)]
    bad = ask(maker, small[0])
    assert (ask(holder, small[0]).digest, ask(holder, small[0], options={"strict": True}).digest) == (
        bad.digest,
    ) * 2
    value = {"--key": [bad.report.run.cache_key], "--sdk": [sdk.version], "--all": []}[selection]
    assert "Confirmed by 2 other replicas" in taker.cli.run("cache", "purge", selection, *value).stdout

    answers = [ask(replica, small[0]) for replica in (holder, maker, taker)]
    assert [answer.cache for answer in answers] == ["miss", "hit", "hit"]
    assert bad.digest not in {answer.digest for answer in answers}
    assert len(sdk.runs) == 2
    assert total(replicas, "cache_errors_total") + total(replicas, "cache_damaged_total") == 0


def test_a_result_that_only_another_replica_has_takes_its_partitions_along(start_replica, redis, sdk, small):
    maker, holder, taker = (start_replica() for _ in range(3))
    bad = ask(maker, small[0])
    assert ask(holder, small[0], options={"strict": True}).report.run.reused_partitions == 1
    redis.run("DEL", f"neutrond:2:entries:{bad.report.run.cache_key}")
    purge(taker, bad)
    assert ask(holder, small[0]).digest != bad.digest
    assert len(sdk.runs) == 2


def test_a_replica_that_was_down_catches_up_once_even_if_redis_restarted(start_replica, redis, small):
    absent, taker = start_replica(), start_replica()
    bad = ask(absent, small[0])
    ask(absent, small[1])
    absent.stop()
    assert "Confirmed" not in purge(taker, bad)
    redis.run("FLUSHALL")
    wait_until(lambda: redis.get("neutrond:2:purges"), "the log to be written back")

    absent.start()
    good = ask(absent, small[0])
    assert (good.cache, good.digest != bad.digest, ask(absent, small[1]).cache) == ("miss", True, "hit")
    absent.restart()
    assert ask(absent, small[0]).digest == good.digest
    assert total([absent], "cache_hits_total", tier="disk") == 1


def test_a_purge_outlasts_a_key_that_is_rotated_by_restarts(start_replica, signing_key, small):
    absent, taker = start_replica(), start_replica()
    bad = ask(absent, small[0])
    absent.stop()
    purge(taker, bad)
    old, new = signing_key.read_text().strip(), "n" * 32
    for keys in (f"{new}\n{old}", new):
        taker.stop()
        signing_key.write_text(keys)
        taker.start()
    absent.start()
    assert ask(absent, small[0]).digest != bad.digest


def test_a_new_replica_repeats_no_purge_in_redis(start_replica, small):
    first = start_replica()
    first.cli.run("cache", "purge", "--all")
    ask(first, small[0])
    assert ask(start_replica(), small[0]).cache == "hit"


def test_a_purge_waits_for_a_slow_replica_and_not_for_a_dead_one(start_replica, redis, small):
    slow, dead, taker = start_replica(), start_replica("--redis-lease", 1), start_replica()
    bad = ask(slow, small[0])
    dead.kill()
    slow.process.send_signal(signal.SIGSTOP)
    with taker.cli.start("cache", "purge", "--all") as purging:
        try:
            wait_until(lambda: len(redis.run("KEYS", "neutrond:2:replicas:*").split()) == 2, "the lapse")
            wait_until(lambda: redis.get("neutrond:2:purges"), "the purge")
            assert purging.poll() is None
        finally:
            slow.process.send_signal(signal.SIGCONT)
        assert "Confirmed by 1 other replica." in purging.communicate()[0]
    assert ask(slow, small[0]).digest != bad.digest


def test_a_result_in_the_making_is_not_stored_past_a_purge(start_replica, sdk, small, tmp_path):
    maker, taker = start_replica(), start_replica()
    sdk.behave(wait_for=str(tmp_path / "go_ahead"))
    with connect(maker.address) as channel:
        running = Call(channel, small[0])
        running.upload()
        wait_until(lambda: sdk.runs, "the converter")
        taker.cli.run("cache", "purge", "--all")
        (tmp_path / "go_ahead").touch()
        running.finish()
    maker.settle()
    assert [ask(replica, small[0]).cache for replica in (maker, taker)] == ["miss", "hit"]


def test_a_purge_that_no_replica_signed_is_ignored(start_replica, start_daemon, redis, small):
    replica = start_replica()
    ask(replica, small[0])
    start_daemon(*redis.flags).cli.run("cache", "purge", "--all")
    redis.set("neutrond:2:purges", redis.get("neutrond:1:purges"))
    wait_until(lambda: total([replica], "cache_damaged_total") == 1, "the report")
    assert total([replica], "cache_entries", tier="memory") == 2
    assert "Confirmed by 1" in start_replica().cli.run("cache", "purge", "--all").stdout
    assert total([replica], "cache_entries") == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be a second user")
@pytest.mark.parametrize("host", ["", "127.0.0.1", "localhost"])
def test_without_tokens_another_user_may_not_purge(start_daemon, small, host):
    daemon = start_daemon(listen=host and f"{host}:{free_port()}")
    ask(daemon, small[0])
    program = shutil.copy(NEUTRONC, daemon.folder)
    daemon.folder.chmod(0o755)
    if not host:
        (daemon.folder / "socket").chmod(0o666)

    def as_nobody(*words):
        command = [program, *words, "--server", daemon.address]
        return subprocess.run(command, user=NOBODY, env={}, cwd="/", capture_output=True, text=True)

    assert as_nobody("cache").returncode == 0
    refused = as_nobody("cache", "purge", "--all")
    assert (refused.returncode, "sudo" in refused.stderr) == (4, True)
    assert "Removed 2 entries" in daemon.cli.run("cache", "purge", "--all").stdout
