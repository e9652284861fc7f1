"""What one daemon's cache survives."""

import os
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tests.farm.calls import Call, compile_once, connect
from tests.farm.servers import total
from tests.harness import DaemonFailed, wait_until


def files_in(folder):
    return os.listdir(folder) if folder.exists() else []


def kill_in_mid_write(daemon, model):
    """False if the daemon was through with the request's entry before it could be stopped."""
    entries, incoming = daemon.cache_dir / "entries", daemon.cache_dir / "incoming"
    with_the_partition = len(files_in(entries)) + 1

    def is_writing():
        return files_in(incoming) and len(files_in(entries)) == with_the_partition

    with ThreadPoolExecutor() as pool:
        request = pool.submit(lambda: (compile_once(daemon.address, model), daemon.settle()))
        while not request.done() and not is_writing():
            time.sleep(0.0005)
        os.kill(daemon.pid, signal.SIGSTOP)
        os.waitpid(daemon.pid, os.WUNTRACED)
        if is_writing():
            daemon.kill()
            return True
        os.kill(daemon.pid, signal.SIGCONT)
        return False


def test_kill_9_in_mid_write_leaves_no_entry(daemon, large, expected):
    model = next(large[seed] for seed in range(30) if kill_in_mid_write(daemon, large[seed]))

    daemon.start()
    assert files_in(daemon.cache_dir / "incoming") == []
    answer = compile_once(daemon.address, model)
    assert (answer.cache, answer.digest) == ("miss", expected(model))
    assert answer.report.run.reused_partitions == 1
    assert total([daemon], "cache_damaged_total") == 0


def test_a_written_result_survives_kill_9(daemon, small):
    first = compile_once(daemon.address, small[0])
    daemon.settle()
    daemon.kill()
    daemon.start()
    again = compile_once(daemon.address, small[0])
    assert (again.cache, again.uploaded, again.digest) == ("hit", False, first.digest)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: bytes(len(data))],
    ids=["emptied", "cut", "zeroed"],
)
def test_damage_to_every_file_heals(daemon, small, damage):
    first = compile_once(daemon.address, small[0], label="kws")
    daemon.stop()
    for file in daemon.cache_dir.rglob("*"):
        if file.is_file():
            file.write_bytes(damage(file.read_bytes()))

    for outcome, damaged in [("miss", 2), ("hit", 0)]:
        daemon.start()
        answer = compile_once(daemon.address, small[0], label="kws")
        assert (answer.cache, answer.digest) == (outcome, first.digest)
        assert total([daemon], "cache_damaged_total", tier="disk") == damaged
        daemon.stop()


def test_a_disk_that_refuses_writes_costs_no_result(daemon, large, expected):
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    assert compile_once(daemon.address, large[0]).digest == expected(large[0])
    daemon.settle()
    assert total([daemon], "cache_errors_total", tier="disk") == 1
    assert total([daemon], "cache_healthy", tier="disk") == 0
    assert files_in(daemon.cache_dir / "incoming") == []


def test_a_second_daemon_is_refused_the_directory(daemon, start_daemon):
    with pytest.raises(DaemonFailed, match="locked by another neutrond"):
        start_daemon(cache_dir=daemon.cache_dir)


def test_a_client_that_vanishes_in_mid_upload_holds_up_nobody(daemon, large, expected):
    model = large[0]
    with connect(daemon.address) as channel:
        half_sent = Call(channel, model)
        half_sent.upload(0.5)
        wait_until(lambda: total([daemon], "reserved_bytes") == len(model) // 2, "the half to arrive")
        answer = compile_once(daemon.address, model)
        assert (answer.cache, answer.digest) == ("miss", expected(model))
    wait_until(lambda: total([daemon], "open_calls") + total([daemon], "reserved_bytes") == 0, "its memory")
    assert compile_once(daemon.address, model).digest == answer.digest


def test_a_download_outlives_eviction_and_purge(start_daemon, large, expected):
    daemon = start_daemon("--cache-memory", "20MiB", "--cache-disk", "20MiB", "--stream-idle", "10m")
    compile_once(daemon.address, large[0])
    daemon.settle()
    with connect(daemon.address) as channel:
        download = Call(channel, large[0])
        key = download.await_result().report.run.cache_key
        assert key in files_in(daemon.cache_dir / "entries")

        compile_once(daemon.address, large[1])
        daemon.settle()
        assert key not in files_in(daemon.cache_dir / "entries")
        assert total([daemon], "cache_evictions_total", tier="memory") == 2
        daemon.cli.run("cache", "purge", "--all")
        wait_until(lambda: total([daemon], "open_calls") == 1, "only the download to be open")

        answer = download.finish()
    assert (answer.cache, answer.digest) == ("hit", expected(large[0]))


def test_the_caller_that_started_a_conversion_may_leave(
    start_daemon, sdk, go_ahead, small, expected, tmp_path
):
    daemon = start_daemon("--sdk", sdk.python)
    with connect(daemon.address) as channel:
        with daemon.cli.start("compile", small.file(0), "-o", tmp_path / "out.pte") as first:
            wait_until(lambda: sdk.runs, "the converter")
            patient = Call(channel, small[0])
            wait_until(lambda: total([daemon], "cache_waiting") == 3, "two requests and their partition")
            first.kill()
        with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
            Call(channel, small[0], timeout=0.2).finish()
        wait_until(lambda: total([daemon], "cache_waiting") == 2, "the others to leave")

        go_ahead.touch()
        answer = patient.finish()
    assert (answer.cache, answer.uploaded, len(sdk.runs)) == ("shared", False, 1)
    assert answer.digest == expected(small[0], "neutron")


def test_different_requests_share_a_partition_even_if_one_leaves(start_daemon, sdk, go_ahead, small):
    daemon = start_daemon("--sdk", sdk.python)
    with connect(daemon.address) as channel:
        first = Call(channel, small[0])
        first.upload()
        wait_until(lambda: sdk.runs, "the converter")
        second = Call(channel, small[0], options={"int8_inputs": True})
        second.upload()
        wait_until(lambda: total([daemon], "cache_waiting") == 4, "two requests and two partitions")
        first.cancel()
        wait_until(lambda: total([daemon], "cache_waiting") == 2, "the first to leave")

        go_ahead.touch()
        answer = second.finish()
    assert (answer.cache, answer.report.run.reused_partitions, len(sdk.runs)) == ("miss", 1, 1)
