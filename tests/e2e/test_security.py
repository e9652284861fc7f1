"""TLS, tokens and tenants."""

import hashlib
import json
import subprocess

import grpc
import pytest

from tests.e2e.wire import Stream, compile_inline, job_for
from tests.harness import Cli, DaemonFailed, free_port, wait_until

AUDIO, VISION, ADMIN = (f"{name}-0123456789abcdef" for name in ("audio", "vision", "admin"))


@pytest.fixture
def tokens(tmp_path):
    path = tmp_path / "tokens.toml"
    path.write_text(
        f'format = 1\n[[token]]\ntenant = "audio"\nsecret = "{AUDIO}"\n'
        f'[[token]]\ntenant = "vision"\nsha256 = "{hashlib.sha256(VISION.encode()).hexdigest()}"\n'
        f'[[token]]\ntenant = "operations"\nsecret = "{ADMIN}"\nadmin = true\n'
    )
    return path


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A folder with NAME.crt and NAME.key for a server, a client and a stranger, each self-signed."""
    folder = tmp_path_factory.mktemp("pem")
    for name in ("server", "client", "stranger"):
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
            f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


def as_user(daemon, token):
    return Cli(daemon.address, {"NEUTROND_TOKEN": token})


def test_every_rpc_needs_a_known_token(connect, start_daemon, tokens, whole, tmp_path):
    daemon = start_daemon("--tokens", tokens)
    for words in (["analyze", whole], ["status"], ["cache"], ["cache", "purge", "--all"]):
        assert "NEUTROND_TOKEN" in daemon.cli.run(*words, status=4).stderr
        assert "does not know" in as_user(daemon, AUDIO + "0").run(*words, status=4).stderr
    with pytest.raises(grpc.RpcError) as refusal:
        compile_inline(connect(daemon), whole.read_bytes())
    assert refusal.value.code().name == "UNAUTHENTICATED"

    (tmp_path / "token").write_text(f"\ufeff{VISION}\r\n")
    status = daemon.cli.run("status", "--token-file", tmp_path / "token", "--format", "json").stdout
    assert json.loads(status)["tenant"] == "vision"
    assert not any(secret in daemon.log + daemon.metrics().text for secret in (AUDIO, VISION))


def test_a_tenant_learns_nothing_of_anothers_model(connect, start_daemon, tokens, held_sdk, whole, tmp_path):
    daemon = start_daemon("--tokens", tokens, "--sdk", held_sdk.python)
    channel, model = connect(daemon), whole.read_bytes()
    owner = Stream(channel, job_for(model, label="net"), model, token=AUDIO).upload(model)
    wait_until(lambda: held_sdk.runs, "the converter to start")
    assert Stream(channel, job_for(model), model, token=VISION).wants_upload(), "while it is in flight"
    held_sdk.release()
    assert owner.finish().code == "OK"
    assert Stream(channel, job_for(model), model, token=VISION).wants_upload(), "once it is stored"
    assert not Stream(channel, job_for(model), model, token=AUDIO).wants_upload()

    flags = ["--label", "net", "--format", "json"]
    run = json.loads(as_user(daemon, VISION).compile(whole, tmp_path / "out.pte", *flags).stdout)["run"]
    assert (run["cache"], run["reusedPartitions"], run["missExplanation"]) == ("CACHE_OUTCOME_MISS", 0, "")
    assert len(held_sdk.runs) == 2


def test_the_cache_is_for_administrators(start_daemon, tokens, whole):
    daemon = start_daemon("--tokens", tokens)
    as_user(daemon, AUDIO).run("analyze", whole)
    for words in (["cache"], ["cache", "purge", "--all"]):
        assert "admin" in as_user(daemon, AUDIO).run(*words, status=4).stderr
    assert "Removed 1 entry" in as_user(daemon, ADMIN).run("cache", "purge", "--all").stdout
    assert "admin" in start_daemon("--insecure").cli.run("cache", "purge", "--all", status=4).stderr


def test_tls(start_daemon, pem, whole):
    flags = ["--tls-cert", pem / "server.crt", "--tls-key", pem / "server.key"]
    cli = start_daemon(*flags, listen=f"127.0.0.1:{free_port()}").cli
    cli.run("analyze", whole, "--server-ca", pem / "server.crt")
    cli.run("status", "--server", f"grpcs://{cli.server}", "--server-ca", pem / "server.crt")
    assert "grpcs://" in cli.run("status", "--retry", 0, status=4).stderr
    assert (
        "--server-ca" in cli.run("status", "--server-ca", pem / "stranger.crt", "--retry", 0, status=4).stderr
    )
    assert "not a PEM file" in cli.run("status", "--server-ca", whole, status=2).stderr


def test_mutual_tls(start_daemon, pem, whole):
    flags = ["--tls-cert", pem / "server.crt", "--tls-key", pem / "server.key"]
    daemon = start_daemon(*flags, "--tls-client-ca", pem / "client.crt", listen=f"127.0.0.1:{free_port()}")
    cli = Cli(daemon.address, {"NEUTROND_SERVER_CA": str(pem / "server.crt")})

    def identity(name):
        return ["--client-cert", pem / f"{name}.crt", "--client-key", pem / f"{name}.key"]

    cli.run("analyze", whole, *identity("client"))
    assert "--client-cert" in cli.run("analyze", whole, "--retry", 0, status=4).stderr
    cli.run("analyze", whole, *identity("stranger"), "--retry", 0, status=4)
    assert daemon.metrics().total("neutrond_requests_total") == 1


def test_tls_settings_that_cannot_work_stop_the_daemon(start_daemon, pem):
    with pytest.raises(DaemonFailed, match="needs both"):
        start_daemon("--tls-client-ca", pem / "client.crt")
    with pytest.raises(DaemonFailed, match="does not match the certificate"):
        start_daemon("--tls-cert", pem / "server.crt", "--tls-key", pem / "client.key")


@pytest.mark.parametrize("flag", ["--tokens", "--tls-cert", "--tls-key", "--tls-client-ca"])
def test_an_empty_value_turns_no_check_off(start_daemon, flag):
    with pytest.raises(DaemonFailed, match=f"{flag}: the value is empty"):
        start_daemon(flag, "")


def test_listening_beyond_loopback_needs_authentication(start_daemon, tokens, tmp_path):
    def complaint(host, *flags):
        # The missing SDK stops a daemon that passes the check, before it listens.
        with pytest.raises(DaemonFailed) as failure:
            start_daemon("--listen", f"{host}:{free_port()}", "--sdk", tmp_path / "no-python", *flags)
        return str(failure.value)

    for host in ("0.0.0.0", "[::]"):
        assert "--insecure" in complaint(host)
    for words in (["0.0.0.0", "--insecure"], ["0.0.0.0", "--tokens", tokens], ["localhost"], ["[::1]"]):
        assert "no-python" in complaint(*words)


@pytest.mark.parametrize(
    ("token", "named"),
    [
        ("", r"\[\[token\]\]"),
        (f'[[token]]\nsecret = "{AUDIO}"', "tokens.toml:2: .*tenant"),
        ('[[token]]\ntenant = "a"\nsecret = "short"', "at least 16"),
        (f'[[token]]\ntenant = "a"\nsecret = {AUDIO}', "tokens.toml:4:.*not valid TOML"),
        (f'[[token]]\ntenant = "a"\nsecret = "{AUDIO}"\nadmin = "no"', "true or false"),
        (f'[[token]]\ntenant = "a"\nsecret = "{AUDIO}"\n' * 2, "same secret"),
    ],
)
def test_a_bad_tokens_file_stops_the_daemon_and_is_not_quoted(start_daemon, tokens, token, named):
    tokens.write_text(f"format = 1\n{token}\n")
    with pytest.raises(DaemonFailed, match=named) as failure:
        start_daemon("--tokens", tokens)
    assert AUDIO not in str(failure.value)
