"""What users stored with the release f779f36 still opens.

That release's daemon ran with f779f36/neutrond.toml, a Redis and the SDK's test double, and wrote the rest of
that folder for this command. Never change those files.

    neutronc compile model.pte -o program.pte --report report.json --board board.toml
"""

import json
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

import neutrond
from tests.farm.servers import REDIS_PASSWORD, Redis
from tests.harness import NEUTRONC, NEUTROND, Cli
from tests.upgrade.sdk import same_sdk

STORED = Path(__file__).with_name("f779f36")
REPORT = json.loads((STORED / "report.json").read_text())
AUDIO, ADMIN = ({"NEUTROND_TOKEN": f"{name}-0123456789abcdef"} for name in ("audio", "admin"))


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(STORED, tmp_path / "stored"))


@pytest.fixture
def sdk(folder):
    return same_sdk(folder / "sdk")


@pytest.fixture
def serve(folder, sdk):
    """Starts a daemon on the stored settings, and gives a function that runs neutronc there."""

    def run(user, *words, status=0):
        return Cli("unix:socket", user).run(*words, "--retry", "2m", cwd=folder, status=status).stdout

    def start(*flags):
        command = [NEUTROND, "--config", "neutrond.toml", *flags]
        stack.callback(stack.enter_context(subprocess.Popen(command, cwd=folder, env={})).kill)
        return run

    with ExitStack() as stack:
        yield start


def assert_entries_open(run, sdk):
    compiled = json.loads(run(AUDIO, "compile", "model.pte", "-o", "out.pte", "--format", "json"))["run"]
    assert (compiled["reusedPartitions"], sdk.runs) == (1, [])
    assert "compiler" in compiled["changed"], "the label's record"
    assert not {"weights", "graph", "sdk"} & set(compiled["changed"])
    assert all(
        tier["damaged"] == "0" for tier in json.loads(run(ADMIN, "cache", "--format", "json"))["tiers"]
    )
    assert "Removed 1 entry" in run(ADMIN, "cache", "purge", "--key", REPORT["run"]["cacheKey"])


def test_the_cache_directory(serve, sdk):
    assert_entries_open(serve(), sdk)


@pytest.mark.parametrize("signed", [False, True])
def test_the_redis_entries(serve, sdk, folder, signed):
    shutil.rmtree(folder / "cache")
    redis = Redis(folder)
    try:
        load = ["redis-cli", "-p", str(redis.port), "-a", REDIS_PASSWORD, "--pipe"]
        subprocess.run(load, input=(STORED / "redis.resp").read_bytes(), check=True, capture_output=True)
        flags = [*redis.flags]
        if signed:
            (folder / "key").write_text("k" * 32)
            flags += ["--redis-signing-key", "key"]
            upgrade = [NEUTROND, "--config", "neutrond.toml", *flags, "--sign-redis-entries"]
            assert subprocess.check_output(upgrade, cwd=folder, env={}) == b"Signed 2 entries.\n"
        assert_entries_open(serve(*flags), sdk)
    finally:
        redis.kill()


def test_the_settings_and_the_tokens(serve):
    run = serve()
    status = json.loads(run(AUDIO, "status", "--format", "json"))
    assert (status["tenant"], status["defaultToolchain"]) == ("audio", "neutron@3.2.0")
    assert (status["limits"]["maxUploadBytes"], status["limits"]["streamIdleSeconds"]) == (str(64 << 20), 45)
    assert json.loads(run(ADMIN, "status", "--format", "json"))["tenant"] == "operations"
    run(AUDIO, "cache", status=4)
    run({}, "status", status=4)


def test_the_report_and_the_board_profile(serve, folder, monkeypatch):
    run = serve()
    gates = ["--baseline", "report.json", "--board", "board.toml"]
    run(AUDIO, "compile", "model.pte", "-o", "out.pte", *gates)
    run(AUDIO, "analyze", "model.pte", "--baseline", "report.json", "--exclude-operator", "mm", status=3)
    run(AUDIO, "diff", "report.json", "model.pte")

    monkeypatch.chdir(folder)
    monkeypatch.setenv("NEUTROND_BIN_DIR", str(NEUTRONC.parent))
    client = neutrond.Client("unix:socket", token=AUDIO["NEUTROND_TOKEN"])
    result = neutrond.compile("model.pte", server=client, baseline="report.json", board="board.toml")
    assert result.report.message.input_sha256 == REPORT["inputSha256"]


def test_the_program_suits_its_board():
    inspection = Cli().run("inspect", "program.pte", "--board", "board.toml", cwd=STORED).stdout
    assert "MIMXRT700-EVK" in inspection
