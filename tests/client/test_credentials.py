"""Every client names the cause when TLS fails, and keeps a token for its own server."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import neutrond
from tests.farm.mounts import tokens_text
from tests.harness import Cli, free_port
from tests.harness.certificates import Authority

TOKEN = "team-0123456789abcdef"


@pytest.fixture
def stranger(tmp_path):
    return Authority(tmp_path / "stranger")


@pytest.fixture
def strict(start_daemon, authority):
    """The address of a daemon that demands a client certificate."""
    flags = (*authority.issue("daemon").server_flags, "--tls-client-ca", authority.certificate)
    return start_daemon(*flags, listen=f"127.0.0.1:{free_port()}").address


def test_a_fault_in_the_servers_certificate_is_named(clients, model, authority, stranger):
    """The server is gRPC's own, since neutrond would refuse to start with some of these."""
    for cause, own in {
        "expired": authority.issue("a", ends=-60),
        "not yet valid": authority.issue("b", begins=86400),
        "for another name": authority.issue("c", host="DNS:other.invalid"),
        "not trusted": stranger.issue("d"),
    }.items():
        server = grpc.server(ThreadPoolExecutor(1))
        credentials = grpc.ssl_server_credentials([(own.key.read_bytes(), own.certificate.read_bytes())])
        port = server.add_secure_port("127.0.0.1:0", credentials)
        server.start()
        try:
            clients.begin(f"127.0.0.1:{port}", model, 0, NEUTROND_SERVER_CA=authority.certificate)
            clients.expect(error=cause)
        finally:
            server.stop(0)


def test_tls_on_one_side_only_is_named(clients, model, start_daemon, authority, strict):
    plain = start_daemon(listen=f"127.0.0.1:{free_port()}").address
    clients.begin(plain, model, 0, NEUTROND_SERVER_CA=authority.certificate)
    clients.expect(error="does not speak tls")
    clients.begin(strict, model, 0)
    clients.expect(error="grpcs://")


def test_a_fault_in_the_clients_certificate_is_named(clients, model, authority, stranger, strict, tmp_path):
    def call(**variables):
        clients.begin(strict, model, 0, NEUTROND_SERVER_CA=authority.certificate, **variables)

    good = Authority(tmp_path / "intermediate", authority).issue("good")
    rsa, locked = tmp_path / "rsa.key", tmp_path / "locked.key"
    subprocess.run(["openssl", "genrsa", "-out", rsa], check=True)
    subprocess.run(
        ["openssl", "pkey", "-in", good.key, "-aes128", "-passout", "pass:word", "-out", locked], check=True
    )
    for cause, variables in (
        ("want a client certificate", {}),
        ("not accept the client certificate", stranger.issue("a").client_variables),
        ("expired", authority.issue("b", ends=-60).client_variables),
        ("not yet valid", authority.issue("c", begins=86400).client_variables),
        (
            "does not match the certificate",
            good.client_variables | {"NEUTROND_CLIENT_KEY": authority.issue("d").key},
        ),
        ("does not match the certificate", good.client_variables | {"NEUTROND_CLIENT_KEY": rsa}),
        ("is encrypted", good.client_variables | {"NEUTROND_CLIENT_KEY": locked}),
        ("good.key", good.client_variables | {"NEUTROND_CLIENT_CERT": good.key}),
    ):
        call(**variables)
        clients.expect(error=cause)

    for path in (good.certificate, good.key):  # As Notepad saves them.
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    call(**good.client_variables)
    clients.expect()


@pytest.mark.parametrize("variable", ["NEUTROND_TOKEN", "NEUTROND_TOKEN_FILE"])
def test_the_environments_token_goes_only_to_the_environments_server(
    start_daemon, tmp_path, monkeypatch, variable
):
    """The extension has the same rule, in tests/reports/test_extension.py."""
    (tmp_path / "tokens.toml").write_text(tokens_text(team=TOKEN))
    (tmp_path / "token").write_text(TOKEN)
    port = free_port()
    daemon = start_daemon("--tokens", tmp_path / "tokens.toml", listen=f"127.0.0.1:{port}")
    token = {variable: TOKEN if variable == "NEUTROND_TOKEN" else str(tmp_path / "token")}
    monkeypatch.delenv("NEUTROND_TOKEN", raising=False)
    monkeypatch.setenv(variable, token[variable])

    for owner in ("", daemon.address, f"grpc://{daemon.address}"):
        monkeypatch.setenv("NEUTROND_SERVER", owner)
        Cli(owner, token).run("status", "--server", daemon.address)
        assert neutrond.Client(daemon.address).status().tenant == "team"

    owner = f"unix:{tmp_path}/other"
    monkeypatch.setenv("NEUTROND_SERVER", owner)
    assert f"only for {owner}" in Cli(owner, token).run("status", "--server", daemon.address, status=4).stderr
    with pytest.raises(neutrond.ServerError, match="only for unix:"):
        neutrond.Client(daemon.address).status()
    refusals = [event["message"] for event in daemon.events("request") if event["code"] != "OK"]
    assert refusals == ["the daemon wants a bearer token; set NEUTROND_TOKEN"] * 2

    Cli(owner, token).run("status", "--server", daemon.address, "--token-file", tmp_path / "token")
    assert neutrond.Client(daemon.address, token=TOKEN).status().tenant == "team"
