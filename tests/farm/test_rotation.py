"""Tokens and certificates change while the daemon runs."""

import os
import signal
import socket
import ssl
import threading
import time

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.farm.calls import Call
from tests.farm.load import both_clients, steady_load
from tests.farm.mounts import SecretMount, tokens_text
from tests.farm.servers import total
from tests.harness import Cli, DaemonFailed, free_port, wait_until
from tests.harness.certificates import Authority

OLD, NEW = "old-0123456789abcdef", "new-0123456789abcdef"
EXPIRY = "certificate_expiry_timestamp_seconds"


def accepts(daemon, token):
    return Cli(daemon.address, {"NEUTROND_TOKEN": token}).run("status", status=None).status == 0


def await_loads(daemon, count, files, outcome="ok"):
    """The first, at the start, counts."""
    wait_until(lambda: total([daemon], "loads_total", files=files, outcome=outcome) >= count, "a reload")


def shown_certificate(daemon):
    host, _, port = daemon.address.rpartition(":")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    with socket.create_connection((host, int(port))) as plain, context.wrap_socket(plain) as secure:
        return ssl.DER_cert_to_PEM_cert(secure.getpeercert(binary_form=True))


def secure_channel(daemon, authority, identity=None):
    own = (identity.key.read_bytes(), identity.certificate.read_bytes()) if identity else ()
    credentials = grpc.ssl_channel_credentials(authority.certificate.read_bytes(), *own)
    return grpc.secure_channel(daemon.address, credentials, [("grpc.use_local_subchannel_pool", 1)])


def files_of(identity):
    return {"tls.crt": identity.certificate, "tls.key": identity.key}


@pytest.fixture
def mount(authority, tmp_path):
    files = {"ca.crt": authority.certificate, "tokens.toml": tokens_text(team=OLD)}
    return SecretMount(tmp_path / "mount", files | files_of(authority.issue("first")))


@pytest.fixture
def start_with_tls(start_daemon, mount):
    tls = ("--tls-cert", mount / "tls.crt", "--tls-key", mount / "tls.key")
    return lambda *flags: start_daemon(*tls, *flags, listen=f"127.0.0.1:{free_port()}")


def test_tokens_follow_their_file_however_it_changes(start_daemon, mount, tmp_path):
    daemon = start_daemon("--tokens", mount / "tokens.toml")

    def by_renaming(text):
        (tmp_path / "next").write_text(text)
        (tmp_path / "next").replace(mount / "tokens.toml")

    ways = [lambda text: mount.update({"tokens.toml": text}), (mount / "tokens.toml").write_text, by_renaming]
    previous = OLD
    for loads, write in enumerate(ways, 2):
        token = f"{NEW}-{loads}"
        write("\ufeff" + tokens_text(team=token).replace("\n", "\r\n"))
        await_loads(daemon, loads, "tokens")
        assert (accepts(daemon, token), accepts(daemon, previous)) == (True, False)
        previous = token
    assert [event["files"] for event in daemon.events("reloaded")] == ["tokens"] * 3


def test_sighup_reloads_everything_and_ends_nothing(start_with_tls, daemon, mount):
    secure = start_with_tls("--tokens", mount / "tokens.toml")
    for each in (secure, daemon):
        each.process.send_signal(signal.SIGHUP)
    wait_until(lambda: len(secure.events("reloaded")) == 2 and daemon.events("reloading"), "the reloads")
    assert [event["files"] for event in secure.events("reloaded")] == ["tokens", "tls"]
    daemon.cli.run("status")
    assert (secure.stop(), daemon.stop()) == (0, 0)


def test_a_bad_tokens_file_keeps_the_old_tokens_and_is_reported_once(start_daemon, tmp_path):
    path = tmp_path / "tokens.toml"
    path.write_text(tokens_text(team=OLD))
    daemon = start_daemon("--tokens", path)
    faults = {
        "not valid TOML": lambda: path.write_text(tokens_text(team=NEW)[:-2]),
        "[[token]]": lambda: path.write_text("format = 1\n"),
        "cannot read": path.unlink,
        "pipe": lambda: os.mkfifo(path),
    }
    for count, (cause, spoil) in enumerate(faults.items(), 1):
        spoil()
        wait_until(lambda count=count: len(daemon.events("reload_failed")) == count, "the report")
        assert cause in daemon.events("reload_failed")[-1]["message"]
        assert (accepts(daemon, OLD), accepts(daemon, NEW), accepts(daemon, "")) == (True, False, False)
        assert total([daemon], "files_current", files="tokens") == 0
    assert daemon.http_get("/readyz")[0] == 200

    (tmp_path / "good").write_text(tokens_text(team=NEW))
    (tmp_path / "good").replace(path)
    await_loads(daemon, 2, "tokens")
    assert accepts(daemon, NEW)
    assert total([daemon], "files_current") == 1
    assert total([daemon], "loads_total", outcome="failed") == len(faults)
    assert NEW not in daemon.log


def test_tokens_from_a_pipe_are_read_once(start_daemon, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=[tokens_text(team=OLD)], daemon=True).start()
    daemon = start_daemon("--tokens", tmp_path / "pipe")
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: daemon.events("reloading"), "the signal")
    assert accepts(daemon, OLD)
    assert (daemon.stop(), daemon.events("reload_failed")) == (0, [])


def test_a_new_certificate_is_shown_and_a_running_job_goes_on(
    start_with_tls, authority, mount, sdk, go_ahead, small
):
    daemon = start_with_tls("--sdk", sdk.python)
    second = authority.issue("second", ends=1_000_000)
    with secure_channel(daemon, authority) as channel:
        running = Call(channel, small[0])
        running.upload()
        wait_until(lambda: sdk.runs, "the converter")
        mount.update(files_of(second))
        await_loads(daemon, 2, "tls")
        assert shown_certificate(daemon) == second.certificate.read_text()
        assert total([daemon], EXPIRY, setting="tls_cert") == second.expiry
        go_ahead.touch()
        assert running.finish().cache == "miss"


def bad_identities(authority):
    """By the cause that must be named."""
    good, other = authority.issue("good"), authority.issue("other")
    text = good.certificate.read_text()
    return {
        "expired on": files_of(authority.issue("expired", ends=-60)),
        "not yet valid": files_of(authority.issue("early", begins=86400)),
        "not a TLS server": files_of(authority.issue_for_clients_only("client")),
        "does not match": {"tls.crt": good.certificate, "tls.key": other.key},
        "damaged certificate": {"tls.crt": text + text[:200], "tls.key": good.key},
        "holds no private key": {"tls.crt": good.certificate, "tls.key": good.certificate},
    }


def test_a_bad_certificate_keeps_the_old_one_and_stops_a_new_daemon(start_with_tls, authority, mount):
    daemon = start_with_tls()
    before = shown_certificate(daemon), total([daemon], EXPIRY)
    for count, (cause, files) in enumerate(bad_identities(authority).items(), 1):
        mount.update(files)
        wait_until(lambda count=count: len(daemon.events("reload_failed")) == count, "the report")
        assert cause in daemon.events("reload_failed")[-1]["message"]
        assert (shown_certificate(daemon), total([daemon], EXPIRY)) == before
        with pytest.raises(DaemonFailed, match=f"exited with 2\n.*{cause}"):
            start_with_tls()


def test_expired_authorities_stop_the_daemon_unless_one_is_left(start_with_tls, authority, mount, tmp_path):
    expired = Authority(tmp_path / "expired", ends=-60).certificate
    with pytest.raises(DaemonFailed, match=r"last authority in \S+ expired"):
        start_with_tls("--tls-client-ca", expired)
    mount.update({"ca.crt": expired.read_text() + authority.certificate.read_text()})
    daemon = start_with_tls("--tls-client-ca", mount / "ca.crt")
    assert total([daemon], EXPIRY, setting="tls_client_ca") > time.time()


def test_a_daemon_is_not_ready_from_expiry_until_renewal(start_with_tls, authority, mount):
    daemon = start_with_tls()
    with secure_channel(daemon, authority) as channel:

        def readiness():
            health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
            return daemon.http_get("/readyz")[0], health.status == health.SERVING

        assert readiness() == (200, True)
        for seconds in (2, 8, 32):  # On a loaded machine it may expire before the daemon reads it.
            reports = total([daemon], "loads_total")
            mount.update(files_of(authority.issue("brief", ends=seconds)))
            wait_until(lambda reports=reports: total([daemon], "loads_total") > reports, "the reload")
            if total([daemon], "files_current") == 1:
                break
        wait_until(lambda: daemon.events("certificate_expired"), "the expiry")
        assert readiness() == (503, False)
        trust = {"NEUTROND_SERVER_CA": str(authority.certificate)}
        assert "expired on" in Cli(daemon.address, trust).run("status", "--retry", 0, status=4).stderr

        mount.update(files_of(authority.issue("renewed")))
        wait_until(lambda: readiness() == (200, True), "the renewal")
    Cli(daemon.address, trust).run("status")


def test_an_open_connection_loses_its_authority_too(start_with_tls, authority, mount, small, tmp_path):
    daemon = start_with_tls("--tls-client-ca", mount / "ca.crt")
    client = Authority(tmp_path / "intermediate", authority).issue("client")
    with secure_channel(daemon, authority, client) as channel:
        Call(channel, small[0]).finish()
        mount.update({"ca.crt": Authority(tmp_path / "next").certificate})
        await_loads(daemon, 2, "tls")
        with pytest.raises(grpc.RpcError, match="no longer accepts the client"):
            Call(channel, small[0]).finish()


def test_rotating_everything_under_load_fails_no_request(
    start_with_tls, authority, mount, small, expected, tmp_path
):
    daemon = start_with_tls("--tokens", mount / "tokens.toml", "--tls-client-ca", mount / "ca.crt")
    successor = Authority(tmp_path / "successor")
    both = tmp_path / "both.crt"
    both.write_text(authority.certificate.read_text() + successor.certificate.read_text())
    old = {"NEUTROND_TOKEN": OLD, "NEUTROND_SERVER_CA": str(both)} | authority.issue("old").client_variables
    new = old | {"NEUTROND_TOKEN": NEW} | successor.issue("new").client_variables
    current = [old]

    def publish(loads, files):
        mount.update(files)
        await_loads(daemon, loads, "tokens")
        await_loads(daemon, loads, "tls")

    with steady_load(both_clients(daemon.address, lambda: current[0]), small, expected, tmp_path) as go_on:
        two_tokens = tokens_text(team=OLD) + tokens_text(team=NEW).removeprefix("format = 1")
        publish(2, {"tokens.toml": two_tokens, "ca.crt": both} | files_of(successor.issue("daemon")))
        go_on()
        current[0] = new
        go_on()
        publish(3, {"tokens.toml": tokens_text(team=NEW), "ca.crt": successor.certificate})
    assert {event["code"] for event in daemon.events("request")} == {"OK"}
    for stale in (new | {"NEUTROND_TOKEN": OLD}, old | {"NEUTROND_TOKEN": NEW}):
        Cli(daemon.address, stale).run("status", "--retry", 0, status=4)
