"""With no server named, neutronc runs a daemon of its own."""

import json
import os
import resource
import shutil
import signal
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.harness import NEUTRONC, NEUTROND, Cli, wait_until
from tests.harness.cli import clean_environment


@pytest.fixture
def runtime():
    # Not under tmp_path: a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="nd-", dir="/tmp") as folder:
        yield Path(folder)


@pytest.fixture
def user(runtime, tmp_path):
    """Makes a neutronc with a home of its own, given further variables."""
    clients = []

    def make(**variables):
        home = {"XDG_RUNTIME_DIR": runtime, "XDG_CACHE_HOME": tmp_path / "cache", "NEUTROND_IDLE_EXIT": "2m"}
        clients.append(Cli(env={name: str(value) for name, value in (home | variables).items()}))
        return clients[-1]

    yield make
    for client in clients:
        client.run("daemon", "stop", status=None)


def status(cli):
    return json.loads(cli.run("status", "--format", "json").stdout)


def test_clients_that_start_together_share_one_private_daemon(user, runtime, whole, tmp_path):
    cli = user()
    clients = [cli.start("compile", whole, "-o", tmp_path / f"{i}.pte") for i in range(8)]
    summaries = [client.communicate()[0] for client in clients]
    assert [client.returncode for client in clients] == [0] * 8
    assert sum("cache        miss" in summary for summary in summaries) == 1
    (socket,) = runtime.glob("*/*.sock")
    assert cli.run("daemon", "start").stdout == f"unix:{socket}\n"
    assert stat.S_IMODE(socket.parent.stat().st_mode) == 0o700

    assert "Stopped" in cli.run("daemon", "stop").stdout
    assert "No per-user daemon" in cli.run("daemon", "stop").stdout
    assert "cache        hit" in cli.compile(whole, tmp_path / "again.pte").stdout


def test_it_exits_when_idle_and_comes_back(user, runtime, whole):
    cli = user(NEUTROND_IDLE_EXIT="1")
    cli.run("analyze", whole)
    wait_until(lambda: not list(runtime.glob("*/*.sock")), "the daemon to exit")
    cli.run("analyze", whole)


def test_another_sdk_setting_gets_another_daemon(user, held_sdk):
    plain, with_sdk = status(user()), status(user(NEUTROND_SDK=held_sdk.python))
    assert (plain["defaultToolchain"], with_sdk["defaultToolchain"]) == ("reference", "neutron@3.2.0")
    assert status(user(NEUTROND_TOKEN="for-another-server"))["processId"] == plain["processId"]


def test_an_sdk_that_is_replaced_in_place_gets_another_daemon(user, held_sdk):
    cli = user(NEUTROND_SDK=held_sdk.python)
    before = status(cli)
    try:
        held_sdk.record.write_text("another build")
        assert status(cli)["toolchains"][1]["identity"] != before["toolchains"][1]["identity"]
    finally:
        os.kill(before["processId"], signal.SIGTERM)


def test_another_build_gets_another_daemon_and_no_stale_result(user, whole, tmp_path):
    cli = user()
    cli.compile(whole, tmp_path / "out.pte")
    build_id = bytes.fromhex(status(cli)["buildId"])
    rebuilt = Path(shutil.copy(NEUTROND, tmp_path))
    rebuilt.write_bytes(rebuilt.read_bytes().replace(build_id, build_id[::-1]))
    summary = user(NEUTROND_BIN_DIR=tmp_path).compile(whole, tmp_path / "out.pte").stdout
    assert "miss: the compiler changed; 1 of 1 partition reused" in summary


def test_it_outlives_its_first_clients_temporary_folder(user, held_sdk, whole, split, tmp_path):
    held_sdk.release()
    job = tmp_path / "job1"
    job.mkdir()
    first, second = user(NEUTROND_SDK=held_sdk.python, TMPDIR=job), user(NEUTROND_SDK=held_sdk.python)
    first.compile(whole, tmp_path / "out.pte")
    process = status(first)["processId"]
    job.rmdir()
    second.compile(split, tmp_path / "out.pte")
    assert not job.exists()
    assert status(second)["processId"] == process


def status_under(cli, preparation):
    command = ["bash", "-ec", f'{preparation}; exec "$0" status --format json', NEUTRONC]
    return json.loads(subprocess.check_output(command, env=clean_environment(cli.env)))


@pytest.mark.parametrize("limit", ["-f 8", "-S -v 8000000", "-t 100", "-n 200", "-S -n 200", "-S -s 1000"])
def test_a_clients_limits_bind_no_other_client(user, runtime, limit):
    cli = user()
    status_under(cli, f"ulimit {limit}")
    process = status(cli)["processId"]
    for name in ("FSIZE", "AS", "CPU", "NOFILE", "STACK"):
        kind = getattr(resource, f"RLIMIT_{name}")
        soft, hard = resource.getrlimit(kind)
        assert resource.prlimit(process, kind) == (hard if name == "NOFILE" else soft, hard), name
    cli.run("daemon", "stop")
    wait_until(lambda: not list(runtime.glob("*/*.sock")), "every daemon to exit")


def test_a_clients_ignored_signals_do_not_reach_the_converter(user, held_sdk, whole, tmp_path):
    held_sdk.release()
    cli = user(NEUTROND_SDK=held_sdk.python)
    status_under(cli, "trap '' CHLD TERM")
    cli.compile(whole, tmp_path / "out.pte")


def test_a_suspended_daemon_can_be_stopped(user):
    cli = user()
    os.kill(status(cli)["processId"], signal.SIGSTOP)
    assert "Stopped" in cli.run("daemon", "stop").stdout


def test_a_tilde_in_its_variables_is_the_home_folder(user, whole, tmp_path):
    cli = user(HOME=tmp_path, NEUTROND_CACHE_DIR="~/kept")
    cli.run("compile", whole, "--output=~/out.pte", "--emit=~/parts", cwd=whole.parent)
    assert {"kept", "out.pte", "parts"} <= {path.name for path in tmp_path.iterdir()}


def test_a_daemon_that_cannot_start_says_why(user, whole, tmp_path):
    assert "no-python" in user(NEUTROND_SDK=tmp_path / "no-python").run("analyze", whole, status=4).stderr
    assert "has no neutrond" in user(NEUTROND_BIN_DIR=tmp_path).run("analyze", whole, status=4).stderr


def test_a_folder_that_others_can_enter_is_refused(user, runtime):
    cli = user()
    cli.run("daemon", "stop")
    (folder,) = runtime.iterdir()
    folder.chmod(0o755)
    assert "only you" in cli.run("status", status=4).stderr
