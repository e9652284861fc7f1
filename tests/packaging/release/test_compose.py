"""The Compose file, and the other examples that need outside tools."""

import json
import re
import shutil

from tests.docs.pages import blocks
from tests.farm.servers import Redis
from tests.harness import Cli, free_port
from tests.harness.paths import ROOT
from tests.packaging.commands import SELF_SIGNED, require, run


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

    service = project["services"]["neutrond"]
    secrets = {
        f"/run/secrets/{s['source']}": project["secrets"][s["source"]]["file"] for s in service["secrets"]
    }
    environment = {name: secrets.get(value, value) for name, value in service["environment"].items()}
    redis = Redis(tmp_path)
    try:
        daemon = start_daemon(
            listen=f"127.0.0.1:{free_port()}", env=environment | {"NEUTROND_REDIS": redis.url}
        )
        trust = {"NEUTROND_SERVER_CA": str(folder / "tls.crt")}
        Cli(daemon.address, trust).run("status", status=4)
        Cli(daemon.address, trust | {"NEUTROND_TOKEN": token}).compile(example_model, tmp_path / "out.pte")
    finally:
        redis.kill()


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
