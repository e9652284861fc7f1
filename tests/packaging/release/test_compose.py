"""The Compose file, and the other examples that need outside tools."""

import json
import re
import shutil

from tests.docs.pages import blocks
from tests.harness import Cli, free_port, wait_until
from tests.harness.paths import ROOT
from tests.packaging.commands import SELF_SIGNED, require, run, serving


def test_compose(start_daemon, example_model, tmp_path):
    require("docker-compose")
    folder = shutil.copytree(ROOT / "deploy", tmp_path / "deploy") / "compose"
    (make_token,) = blocks(ROOT / "docs/deploy.md", "sh")
    token = run("bash", "-ec", make_token, cwd=folder).strip().removeprefix("NEUTROND_TOKEN=")
    run(*SELF_SIGNED.split(), cwd=folder)
    files = ["-f", "compose.yaml", "-f", "compose.tls.yaml"]
    project = json.loads(run("docker-compose", *files, "config", "--format", "json", cwd=folder))
    for mount in project["services"]["prometheus"]["volumes"]:
        assert mount["type"] == "volume" or (folder / mount["source"]).is_file()

    services = project["services"]
    places = {f"/run/secrets/{name}": secret["file"] for name, secret in project["secrets"].items()}
    for mount in services["keys"]["volumes"]:
        places[mount["target"]] = str(folder / mount["source"])
        if mount["type"] == "volume":
            (folder / mount["source"]).mkdir()

    def on_this_machine(word):
        return re.sub("|".join(places), lambda place: places[place[0]], word)

    keys = []
    for _ in range(2):
        run(*map(on_this_machine, services["keys"]["command"]))
        keys.append({path: path.read_bytes() for path in folder.glob("*-keys/*")})
    assert keys[0] == keys[1]
    assert [mount["source"] for mount in services["redis"]["volumes"]] == ["redis-keys"]
    assert not (folder / "redis-keys/signing-key").exists()

    port, log = free_port(), tmp_path / "redis.log"
    environment = {
        name: on_this_machine(value).replace("//redis:6379", f"//localhost:{port}")
        for name, value in services["neutrond"]["environment"].items()
    }
    trust = {"NEUTROND_SERVER_CA": str(folder / "tls.crt")}
    redis = map(on_this_machine, services["redis"]["command"])
    with serving(*redis, "--bind", "127.0.0.1", "--tls-port", port, log=log):
        wait_until(lambda: "Ready to accept" in log.read_text(), "Redis")
        for _ in range(2):
            daemon = start_daemon(listen=f"127.0.0.1:{free_port()}", env=environment)
            Cli(daemon.address, trust | {"NEUTROND_TOKEN": token}).compile(
                example_model, tmp_path / "out.pte"
            )
            daemon.settle()
    Cli(daemon.address, trust).run("status", status=4)
    assert daemon.metrics().total("neutrond_cache_hits_total", tier="redis") == 1
    assert daemon.metrics().total("neutrond_files_current", files="redis_signing_key") == 1


def test_the_ci_job():
    require("actionlint")
    run("actionlint", ROOT / "examples/firmware/github-workflow.yml")


def test_the_manuals_grpcurl(start_daemon, example_model, tmp_path):
    require("grpcurl")
    daemon = start_daemon(listen=f"127.0.0.1:{free_port()}")
    shutil.copy(example_model, tmp_path / "model.pte")
    (script,) = [block for block in blocks(ROOT / "docs/grpc.md", "", "sh") if "grpcurl" in block]
    output = run("bash", "-eo", "pipefail", "-c", re.sub(r"\S+:50051", daemon.address, script), cwd=tmp_path)
    assert '"toolchains"' in output
    assert '"summary"' in output
