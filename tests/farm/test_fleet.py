"""Crowds of clients, and replicas that share Redis behind HAProxy."""

import hashlib
import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import neutrond
from tests.farm.calls import Call, compile_once, connect
from tests.farm.servers import REDIS_PASSWORD, load_balancer, total
from tests.harness import Cli, wait_until

CROWD = 200


def digest_of(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def compile_as_a_crowd(address, daemons, model, go_ahead, folder):
    """The converter is held until every client waits for it. Returns the digests of their programs."""
    outputs = [folder / f"{i}.pte" for i in range(CROWD)]
    with ExitStack() as stack:
        clients = [stack.enter_context(Cli(address).start("compile", model, "-o", out)) for out in outputs]
        stack.callback(go_ahead.touch)
        wait_until(lambda: total(daemons, "cache_waiting") == CROWD + 1, "all requests and one partition")
        go_ahead.touch()
        for client in clients:
            _, complaint = client.communicate()
            assert client.returncode == 0, complaint
    return set(map(digest_of, outputs))


def test_200_requests_to_one_daemon_convert_once(start_daemon, sdk, go_ahead, small, expected, tmp_path):
    daemon = start_daemon("--sdk", sdk.python)
    digests = compile_as_a_crowd(daemon.address, [daemon], small.file(0), go_ahead, tmp_path)
    assert len(sdk.runs) == total([daemon], "toolchain_runs_total") == 1
    assert total([daemon], "cache_shared_total", level="request") == CROWD - 1
    assert digests == {expected(small[0], "neutron")}


def test_200_requests_to_three_replicas_convert_once(
    start_daemon, redis, sdk, go_ahead, small, expected, tmp_path
):
    replicas = [
        start_daemon("--sdk", sdk.python, "--redis", redis.url, "--redis-timeout", "60") for _ in range(3)
    ]
    with load_balancer(replicas) as address:
        digests = compile_as_a_crowd(address, replicas, small.file(0), go_ahead, tmp_path)
    assert len(sdk.runs) == total(replicas, "toolchain_runs_total") == 1
    assert all(total([replica], "cache_shared_total", level="request") > 0 for replica in replicas)
    assert total(replicas, "cache_hits_total", level="request", tier="redis") == 2
    assert digests == {expected(small[0], "neutron")}


def test_killing_one_of_three_under_load_fails_no_request(
    start_daemon, redis, sdk, go_ahead, small, expected, tmp_path
):
    replicas = [
        start_daemon("--sdk", sdk.python, "--redis", redis.url, "--redis-lease", "1") for _ in range(3)
    ]
    models = [small.file(seed) for seed in range(6)]
    numbers, answers, enough = itertools.count(), [], threading.Event()

    def with_neutronc(model, output):
        Cli(address).compile(model, output)

    def with_python(model, output):
        neutrond.compile(model, server=address).save(output)

    def keep_compiling(compile_to):
        while not enough.is_set():
            number = next(numbers)
            model, output = models[number % len(models)], tmp_path / f"{number}.pte"
            compile_to(model, output)
            answers.append((model, digest_of(output)))

    with load_balancer(replicas) as address, ThreadPoolExecutor(18) as pool, ExitStack() as cleanup:
        cleanup.callback(enough.set)
        cleanup.callback(go_ahead.touch)
        users = []
        for client in (with_neutronc, with_python):  # In turn, so that each replica gets both kinds.
            users.extend(pool.submit(keep_compiling, client) for _ in range(9))
            wait_until(lambda: sdk.runs and total(replicas, "open_calls") == len(users), "the load")

        # The one with the most partitions in flight, which dies with their leases.
        max(replicas, key=lambda r: total([r], "cache_misses_total", level="partition")).kill()
        go_ahead.touch()
        wait_until(lambda: len(answers) >= 100 or any(user.done() for user in users), "more requests")
    for user in users:
        user.result()
    assert set(answers) == {(model, expected(model.read_bytes(), "neutron")) for model in models}


def test_a_killed_lease_holder_is_replaced(start_daemon, redis, sdk, go_ahead, small, expected):
    flags = ("--sdk", sdk.python, "--redis", redis.url, "--redis-lease", "1", "--redis-timeout", "60")
    holder, heir = start_daemon(*flags), start_daemon(*flags)
    with connect(holder.address) as to_holder, connect(heir.address) as to_heir:
        doomed = Call(to_holder, small[0])
        doomed.upload()
        wait_until(lambda: sdk.runs, "the converter")
        waiting = Call(to_heir, small[0])
        waiting.upload()
        wait_until(lambda: total([heir], "cache_lease_waits_total") > 0, "the wait for the lease")

        holder.kill()
        go_ahead.touch()
        answer = waiting.finish()
    assert (answer.cache, len(sdk.runs)) == ("miss", 2)
    assert answer.digest == expected(small[0], "neutron")


def test_redis_may_die_during_a_conversion_and_return(start_daemon, redis, sdk, go_ahead, small, expected):
    flags = ("--sdk", sdk.python, "--redis", redis.url, "--redis-timeout", "60")
    one, two = replicas = [start_daemon(*flags), start_daemon(*flags)]
    with connect(one.address) as to_one, connect(two.address) as to_two:
        calls = [Call(to_one, small[0]), Call(to_two, small[0])]
        for call in calls:
            call.upload()
        wait_until(
            lambda: sdk.runs and total(replicas, "cache_lease_waits_total") == 1, "a holder and a waiter"
        )
        redis.kill()
        go_ahead.touch()
        assert {call.finish().digest for call in calls} == {expected(small[0], "neutron")}
    assert total(replicas, "cache_healthy", tier="redis") == 0

    redis.start()
    wait_until(lambda: total(replicas, "cache_healthy", tier="redis") == 2, "the probes")
    computed = compile_once(one.address, small[1])
    one.settle()
    fetched = compile_once(two.address, small[1])
    assert (fetched.cache, fetched.uploaded, fetched.digest) == ("hit", False, computed.digest)
    assert "going on without Redis" in one.log
    assert REDIS_PASSWORD not in one.log + two.log


def test_compiles_go_on_past_a_hung_redis(start_daemon, redis, small, expected):
    daemon = start_daemon("--redis", redis.url)
    redis.process.send_signal(signal.SIGSTOP)
    for seed in range(3):
        assert compile_once(daemon.address, small[seed]).digest == expected(small[seed])
    assert total([daemon], "cache_healthy", tier="redis") == 0
    assert daemon.stop() == 0


def test_a_purge_by_sdk_version_reaches_redis(start_daemon, redis, sdk, small):
    one, two = (
        start_daemon("--sdk", sdk.python, "--redis", redis.url, "--redis-timeout", "60") for _ in range(2)
    )
    toolchains = [{"toolchain": "neutron"}, {"toolchain": "reference"}]
    for options in toolchains:
        compile_once(one.address, small[0], options=options)
    one.cli.run("cache", "purge", "--sdk", sdk.version)
    assert [compile_once(two.address, small[0], options=options).cache for options in toolchains] == [
        "miss",
        "hit",
    ]
    assert len(sdk.runs) == 2


def test_a_proxy_loses_no_answer(start_daemon, small, expected, tmp_path):
    """With no retries, which would hide the loss."""
    model, digest = small[0], expected(small[0])
    with load_balancer([start_daemon() for _ in range(3)]) as address:
        for _ in range(50):
            assert compile_once(address, model).digest == digest
            neutrond.compile(model, server=neutrond.Client(address, retries=0))
            Cli(address).compile(small.file(0), tmp_path / "out.pte", "--retry", "0")
        with pytest.raises(neutrond.ModelError):
            neutrond.compile(model[:2000], server=neutrond.Client(address, retries=0))
