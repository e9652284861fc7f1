"""Without tokens, certificates and local users have shares of their own, and still one cache."""

import os
import shutil
import subprocess
from dataclasses import dataclass

import pytest

from tests.e2e.models import chain
from tests.e2e.tenants import SteppedSdk, usage
from tests.harness import Cli, free_port, wait_until
from tests.harness.paths import NEUTRONC


@dataclass
class OtherUser(Cli):
    """Runs a copy of neutronc that the user can reach."""

    user: int = 0
    program: str = ""

    def start(self, *words, cwd=None):
        return subprocess.Popen(
            [self.program, *map(str, words)],
            env={"NEUTROND_SERVER": self.server},
            user=self.user,
            cwd="/",
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )


def with_certificates(start, folder):
    for name in ("server", "audio", "vision"):
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
            f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    (folder / "clients.crt").write_text(
        (folder / "audio.crt").read_text() + (folder / "vision.crt").read_text()
    )
    flags = ["--tls-cert", folder / "server.crt", "--tls-key", folder / "server.key"]
    daemon = start(*flags, "--tls-client-ca", folder / "clients.crt", listen=f"127.0.0.1:{free_port()}")

    def client(name):
        files = {"SERVER_CA": "server.crt", "CLIENT_CERT": f"{name}.crt", "CLIENT_KEY": f"{name}.key"}
        return Cli(daemon.address, {f"NEUTROND_{key}": str(folder / file) for key, file in files.items()})

    return daemon, {f"cert:{name}": client(name) for name in ("audio", "vision")}


def with_local_users(start, listen):
    if os.geteuid() != 0:
        pytest.skip("only root can call as two other users")
    daemon = start(listen=listen)
    daemon.folder.chmod(0o777)
    if listen is None:
        (daemon.folder / "socket").chmod(0o777)
    program = shutil.copy(NEUTRONC, daemon.folder)
    return daemon, {f"uid:{user}": OtherUser(daemon.address, {}, user, program) for user in (61001, 61002)}


def jobs_of(account, cli):
    return sum(usage(cli)[account][state] for state in ("running", "queued"))


CALLERS = {
    "certificates": with_certificates,
    "users on a socket": lambda start, _: with_local_users(start, None),
    "users on loopback": lambda start, _: with_local_users(start, f"127.0.0.1:{free_port()}"),
}


@pytest.mark.parametrize("callers", CALLERS)
def test_callers_take_turns_and_share_results(start_daemon, tmp_path, callers):
    sdk = SteppedSdk(tmp_path / "sdk")
    limits = ["--sdk", sdk.python, "--workers", 2, "--sdk-runs", 1]
    daemon, clients = CALLERS[callers](lambda *flags, **more: start_daemon(*limits, *flags, **more), tmp_path)
    (flooding, first), (working, second) = clients.items()
    models = [chain(daemon.folder / f"{n}.pte", *["mm"] * n) for n in (1, 2, 3, 4)]
    compiles = []

    def start(client, model):
        compiles.append(client.start("compile", model, "-o", daemon.folder / f"out{len(compiles)}.pte"))

    try:
        for count, model in enumerate(models, 1):
            start(first, model)
            sdk.sizes(1)
            wait_until(lambda n=count: jobs_of(flooding, first) == n, "its place")
        # The job that both want moves from the end of the first's line to the second's, and takes its turn.
        start(second, models[3])
        wait_until(lambda: usage(second)[working]["running"] == 1, "the second's job")
        wait_until(
            lambda: daemon.metrics().total("neutrond_tenant_conversions_waiting") == 2, "its partition"
        )
        for run in range(4):
            sdk.let_go(run)
        assert [process.wait() for process in compiles] == [0] * 5
    finally:
        for process in compiles:
            process.kill()
            process.communicate()
    assert sdk.sizes(4) == [1, 4, 2, 3]
    assert "hit" in second.compile(models[0], daemon.folder / "again.pte").stdout

    assert list(usage(second)) == [working]
    assert int(usage(second)[working]["hits"]) == 2
    assert {labels["tenant"] for _, labels, _ in daemon.metrics().samples if "tenant" in labels} == {
        "default"
    }
    assert daemon.metrics().total("neutrond_tenant_requests_total") == 6
    if callers != "certificates":
        assert list(usage(daemon.cli)) == ["uid:0", flooding, working]
