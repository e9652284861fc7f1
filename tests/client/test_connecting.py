"""docs/connecting.md, held against neutronc, the Python package and the VS Code extension at once."""

import json
import os
import signal
import socket
import time
from contextlib import ExitStack, closing

import pytest

from tests.client.drivers import Clients
from tests.client.proxy import freezing_relay, proxy_to
from tests.e2e.conftest import HeldSdk
from tests.farm.servers import load_balancer
from tests.harness import Daemon, free_port, wait_until

TOKEN = "team-0123456789abcdef"
# Only ever named beside the test's own proxy, so that nothing looks it up or connects to it.
REMOTE = "build.invalid:50051"
# Well under the 60 s for which a daemon that has answered is tried.
PROMPTLY = 30


@pytest.fixture(scope="module")
def tokens(tmp_path_factory):
    path = tmp_path_factory.mktemp("tokens") / "tokens.toml"
    path.write_text(f'format = 1\n[[token]]\ntenant = "team"\nsecret = "{TOKEN}"\n')
    return path


@pytest.fixture(scope="module")
def port(tokens):
    """Of a daemon that wants TOKEN."""
    with Daemon("--tokens", tokens, listen=f"127.0.0.1:{free_port()}") as daemon:
        yield int(daemon.address.rpartition(":")[2])


@pytest.fixture
def proxy(port):
    with proxy_to(port) as running:
        yield running


def held_job(stack, folder, clients, model, retry=None):
    """Returns once the three clients share one converter run, which waits."""
    sdk = HeldSdk(folder)
    daemon = stack.enter_context(Daemon("--sdk", sdk.python))
    clients.begin(daemon.address, model, retry)
    wait_until(lambda: sdk.runs and daemon.metrics().total("neutrond_cache_waiting") >= 4, "all to wait")
    return daemon, sdk


@pytest.fixture(scope="module", autouse=True)
def waits(vscode_script, model, tmp_path_factory):
    """Calls that must wait for many seconds. They do so while the other tests run."""
    with ExitStack() as stack:
        names = ("slow", "silent", "frozen", "mute", "suspended", "absent")
        groups = {name: stack.enter_context(closing(Clients(vscode_script))) for name in names}
        _, slow_sdk = held_job(stack, tmp_path_factory.mktemp("slow"), groups["slow"], model, retry=0)
        silent, _ = held_job(stack, tmp_path_factory.mktemp("silent"), groups["silent"], model, retry=0)
        os.kill(silent.pid, signal.SIGSTOP)
        groups["suspended"].begin(silent.address, model)
        large = tmp_path_factory.mktemp("large") / "large.pte"
        large.write_bytes(bytes(24 << 20))
        behind = stack.enter_context(Daemon("--stream-idle", "10m"))
        groups["frozen"].begin(stack.enter_context(freezing_relay(behind.address, 8 << 20)), large, retry=0)
        mute = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        groups["mute"].begin(f"127.0.0.1:{mute.getsockname()[1]}", model)
        groups["absent"].begin(f"unix:{silent.folder}/absent", model)
        yield groups, slow_sdk


@pytest.mark.parametrize(
    "form",
    [
        "127.0.0.1:{}",
        "grpc://127.0.0.1:{}",
        " 127.0.0.1:{}\r\n",
        "localhost:{}",
        "LocalHost:{}",
        "0.0.0.0:{}",
        "[::ffff:127.0.0.1]:{}",
    ],
)
def test_this_machine_gets_the_token_and_no_proxy_sees_the_call(clients, port, proxy, model, form):
    clients.begin(form.format(port), model, NEUTROND_TOKEN=TOKEN, **proxy.variables)
    clients.expect()
    assert proxy.asked_for == []


def test_a_sockets_path_is_taken_as_it_is(clients, start_daemon, daemon, model):
    path = daemon.folder / "a b%41?#é"
    start_daemon(listen=f"unix:{path}")
    for server in (f"unix:{path}", f"unix://{path}", f"unix:/{path}", f"unix:~/{path.name}"):
        clients.begin(server, model, HOME=path.parent)
        clients.expect()


@pytest.mark.parametrize(
    "server",
    [
        "localhost",
        "localhost:0",
        "localhost:65536",
        ":1",
        "::1:1",
        "[nonsense]:1",
        "127.1:1",
        "127.0.0.256:1",
        "user@localhost:1",
        "http://localhost:1",
        "dns:///localhost:1",
        "localhost:1/path",
        "grpcs://unix:1",
        "unix:",
    ],
)
def test_a_malformed_address_is_refused(clients, proxy, model, server):
    clients.begin(server, model, **proxy.variables)
    clients.expect(error="is not an address")


def test_a_token_goes_in_the_clear_to_another_machine_only_on_request(clients, proxy, model):
    for refusal in ({}, {"NEUTROND_INSECURE_TOKEN": "0"}):
        for server in (REMOTE, f"grpc://{REMOTE}", "localhost.invalid:1", "127.0.0.1.invalid:1"):
            clients.begin(server, model, NEUTROND_TOKEN=TOKEN, **refusal, **proxy.variables)
            clients.expect(error="in the clear")
    assert proxy.asked_for == []

    clients.begin(REMOTE, model, NEUTROND_TOKEN=TOKEN, NEUTROND_INSECURE_TOKEN="1", **proxy.variables)
    clients.expect()
    assert proxy.asked_for == [REMOTE] * 3


def test_tls_needs_no_such_request(clients, proxy, model):
    clients.begin(f"grpcs://{REMOTE}", model, 0, NEUTROND_TOKEN=TOKEN, **proxy.variables)
    # The daemon behind the proxy has no TLS.
    clients.expect(error="reach")
    assert set(proxy.asked_for) == {REMOTE}


def test_files_of_credentials(clients, port, model, tmp_path):
    server = f"127.0.0.1:{port}"
    (tmp_path / "token").write_text(f"\ufeff{TOKEN}\r\n")
    clients.begin(server, model, NEUTROND_TOKEN_FILE="~/token", HOME=tmp_path)
    clients.expect()
    (tmp_path / "empty").touch()
    for variables, error in (
        ({"NEUTROND_TOKEN": "two words"}, "one word"),
        ({"NEUTROND_TOKEN_FILE": tmp_path / "empty"}, "is empty"),
        ({"NEUTROND_TOKEN_FILE": tmp_path / "absent"}, "cannot read"),
        ({"NEUTROND_TOKEN_FILE": "/dev/zero"}, "larger than the limit"),
        ({"NEUTROND_SERVER_CA": tmp_path / "token"}, "not a pem file"),
    ):
        clients.begin(server, model, **variables)
        clients.expect(error=error)


def test_a_refusal_passes_a_load_balancer(clients, start_daemon, tokens, model):
    with load_balancer([start_daemon("--tokens", tokens)] * 3) as address:
        for _ in range(10):
            clients.begin(address, model, retry=0)
            clients.expect(error="token")


def test_all_prove_a_model_alike_and_a_hit_uploads_nothing(clients, daemon, model):
    daemon.cli.compile(model, os.devnull)
    clients.begin(daemon.address, model)
    assert {answer.cache for answer in clients.expect().values()} == {"hit"}
    assert daemon.metrics().total("neutrond_received_bytes_total") == model.stat().st_size


def test_a_model_beyond_the_limit_is_refused_unread(clients, daemon, tmp_path):
    # Far more than memory holds.
    with (tmp_path / "huge.pte").open("wb") as sparse:
        sparse.truncate(1 << 40)
    clients.begin(daemon.address, tmp_path / "huge.pte")
    clients.expect(error="--max-upload")


def test_calls_share_a_connection_and_survive_its_end(clients, start_daemon, model):
    daemon = start_daemon(listen=f"127.0.0.1:{free_port()}")
    for _ in range(3):
        clients.begin(daemon.address, model)
        clients.expect()
    daemon.stop()
    events = map(json.loads, daemon.log.splitlines())
    # Each neutronc is a process of its own.
    assert len({event["peer"] for event in events if event["event"] == "request"}) == 3 + 2
    daemon.start()
    clients.begin(daemon.address, model, retry=0)
    clients.expect()


def test_a_daemon_that_is_starting_is_waited_for(clients, daemon, model):
    daemon.stop()
    clients.begin(daemon.address, model)
    time.sleep(1)
    daemon.start()
    clients.expect()


def test_a_job_rides_out_a_restart_that_is_longer_than_a_first_contact(clients, model, tmp_path):
    with ExitStack() as stack:
        daemon, sdk = held_job(stack, tmp_path / "sdk", clients, model)
        daemon.kill()
        sdk.release()
        time.sleep(5)
        daemon.start()
        clients.expect()


def test_a_drain_is_waited_out_however_long_it_takes(clients, start_daemon, model, tmp_path):
    sdk = HeldSdk(tmp_path / "sdk")
    old = start_daemon("--sdk", sdk.python)
    with old.cli.start("compile", model, "-o", os.devnull, "--no-cache"):
        try:
            wait_until(lambda: sdk.runs, "the job that holds the drain up")
            old.process.send_signal(signal.SIGTERM)
            wait_until(lambda: old.events("draining"), "the drain")
            clients.begin(old.address, model, retry=0)
            clients.expect(error="shutting down")
            # Pauses of 2 s in all leave room for at most 9 attempts each.
            clients.begin(old.address, model, retry=2)
            wait_until(lambda: len(old.events("request")) > 3 + 3 * 9, "more refusals than that")
            start_daemon(listen=old.address)
            clients.expect()
        finally:
            sdk.release()


def test_a_busy_daemon_is_tried_until_it_has_room(clients, start_daemon, model, tmp_path):
    sdk = HeldSdk(tmp_path / "sdk")
    daemon = start_daemon("--sdk", sdk.python, "--workers", 1, "--max-queued", 0)
    with daemon.cli.start("compile", model, "-o", os.devnull, "--no-cache"):
        try:
            wait_until(lambda: sdk.runs, "the worker to be busy")
            clients.begin(daemon.address, model, retry=0)
            clients.expect(error="busy")
            clients.begin(daemon.address, model)
            refusals = {"code": "RESOURCE_EXHAUSTED"}
            wait_until(lambda: daemon.metrics().total("neutrond_requests_total", **refusals) >= 6, "refusals")
        finally:
            sdk.release()
    clients.expect()


@pytest.mark.parametrize("server", ["absent", "mute", "suspended"])
def test_a_server_that_never_answers_is_reported(waits, server):
    waits[0][server].expect(error="reach", timeout=PROMPTLY)


def test_an_upload_that_stands_still_is_given_up(waits):
    waits[0]["frozen"].expect(error="-frozen", timeout=PROMPTLY)


def test_a_silent_daemon_is_given_up_and_a_slow_one_is_not(waits):
    groups, slow_sdk = waits
    groups["silent"].expect(error="unix:", timeout=PROMPTLY)
    # These began earlier, and have had no message for as long.
    slow_sdk.release()
    groups["slow"].expect()
