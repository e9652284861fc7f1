"""Whatever the converter does, the daemon lives on and nothing of the run is left."""

import os
import signal

import pytest

from tests.harness import wait_until
from tests.sdk.bench import is_running

SPLIT = "--exclude-operator=tanh"


def start_compile(bench, model, *flags, name="out.pte"):
    return bench.daemon.cli.start("compile", *flags, model.path, "-o", bench.folder / name)


@pytest.mark.parametrize(
    ("fault", "limit", "message"),
    [
        ("exit", (), "exited with status 3"),
        ("quiet_exit", (), "exited without a result"),
        ("exception", (), "RuntimeError: the double was told to throw"),
        ("segfault", (), "crashed with signal 11 (SIGSEGV)"),
        ("abort", (), "crashed with signal 6 (SIGABRT)"),
        ("kill_own_group", (), "crashed with signal 9 (SIGKILL)"),
        ("memory", ("--sdk-memory", "128MiB"), "exceeded its memory limit of 128.0 MiB"),
        ("memory_in_helper", ("--sdk-memory", "128MiB"), "exceeded its memory limit"),
        ("big_file", ("--sdk-output", "1MiB"), "exceeded its output limit of 1.0 MiB"),
        ("many_files", ("--sdk-output", "1MiB"), "exceeded its output limit"),
        ("flood", ("--sdk-output", "1MiB"), "exceeded its output limit"),
    ],
)
def test_a_fault_is_a_clear_error_and_is_not_cached(start_bench, chain, fault, limit, message):
    bench = start_bench(*limit)
    bench.sdk.behave(fault=fault)
    error = bench.error(chain)
    assert message in error
    assert "neutron@3.2.0" in error and "convolution_0" in error and len(error) < 3000
    assert bench.daemon.metrics().total("neutrond_toolchain_runs_total", outcome="failed") == 1

    bench.sdk.behave()
    bench.compile(chain)
    assert len(bench.sdk.runs) == 1


@pytest.mark.parametrize("fault", ["hang_with_helper", "hang_with_closed_log"])
def test_a_hang_times_out(start_bench, chain, fault):
    bench = start_bench("--sdk-timeout", "2")
    bench.sdk.behave(fault=fault)
    assert "timed out after 2 s" in bench.error(chain)


def test_the_log_stays_text_in_the_terminal(bench, chain):
    bench.sdk.behave(fault="exit")
    assert r"| \x1b[2Jinternal error \xff" in bench.error(chain)


def test_what_a_good_run_leaves_behind_is_removed(bench, chain):
    bench.sdk.behave(fault="litter")
    bench.compile(chain)
    assert len(bench.sdk.process_ids) == 2
    assert bench.leftovers() == []
    assert (bench.sdk.package / "__init__.py").exists(), "a link was followed"


def test_runs_are_private(start_bench, chain):
    bench = start_bench(env={"DEPLOY_TOKEN": "made up", "PYTHONPATH": "/nowhere"})
    bench.compile(chain, SPLIT)
    first, second = bench.sdk.runs
    assert first["directory"] != second["directory"]
    assert len({first["group"], second["group"], os.getpgid(bench.daemon.pid)}) == 3
    assert first["directory_mode"] == 0o700
    assert first["niceness"] == min(os.nice(0) + 10, 19)
    assert first["environment"]["HOME"] == first["environment"]["TMPDIR"] == first["directory"]
    assert not {"DEPLOY_TOKEN", "PYTHONPATH"} & first["environment"].keys()
    assert first["descriptors"] <= 5, "the daemon's sockets and files were inherited"


def test_partitions_convert_in_parallel(start_bench, chain):
    bench = start_bench("--sdk-runs", "2", "--sdk-timeout", "60")
    bench.sdk.behave(rendezvous=2)  # Neither run ends before the other has begun.
    bench.compile(chain, SPLIT)
    assert len(bench.sdk.runs) == 2


def test_the_limit_on_parallel_runs_holds(start_bench, chain):
    bench = start_bench("--sdk-runs", "1", "--sdk-timeout", "2")
    bench.sdk.behave(rendezvous=2)
    assert "timed out" in bench.error(chain, SPLIT)
    assert len(bench.sdk.runs) <= 1


def test_one_fault_ends_the_other_runs(start_bench, chain, tmp_path):
    bench = start_bench("--sdk-runs", "2")
    bench.sdk.behave(rendezvous=2, wait_for=str(tmp_path / "never"))
    with start_compile(bench, chain, SPLIT) as client:
        wait_until(lambda: len(bench.sdk.runs) == 2, "both runs to begin")
        os.kill(bench.sdk.runs[1]["pid"], signal.SIGKILL)
        assert "SIGKILL" in client.communicate(timeout=120)[1]
    assert bench.leftovers() == []


def test_only_the_last_interested_client_ends_a_run(start_bench, chain, tmp_path):
    bench = start_bench()
    bench.sdk.behave(wait_for=str(tmp_path / "go_ahead"))

    def waiting():
        return bench.daemon.metrics().total("neutrond_cache_waiting")

    with start_compile(bench, chain, name="a.pte") as leaver:
        wait_until(lambda: bench.sdk.runs, "the run to begin")
        alone = waiting()
        # Another request, with the same partition. It waits at both cache levels.
        with start_compile(bench, chain, "--strict", name="b.pte") as stayer:
            wait_until(lambda: waiting() == alone + 2, "the second request to join the run")
            leaver.kill()
            wait_until(lambda: waiting() < alone + 2, "the daemon to notice")
            (tmp_path / "go_ahead").touch()
            assert stayer.wait(120) == 0
    assert len(bench.sdk.runs) == 1


@pytest.mark.parametrize("ending", ["client", signal.SIGKILL])
def test_a_run_ends_with_its_client_or_its_daemon(bench, chain, ending):
    bench.sdk.behave(fault="hang_with_helper")
    with start_compile(bench, chain) as client:
        wait_until(lambda: len(bench.sdk.process_ids) == 2, "the run and its helper to begin")
        assert all(map(is_running, bench.sdk.process_ids))
        if ending != "client":
            bench.daemon.stop(ending)
        client.kill()
    wait_until(lambda: not bench.leftovers(), "the run's processes and directory to go")
    assert bench.daemon.alive == (ending == "client")
