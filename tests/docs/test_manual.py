"""Runs the manual's commands, with the SDK's test double, and follows its links."""

import re
import shlex
import shutil
import sys

import pytest

from tests.docs.pages import PAGES, blocks, commands, prose
from tests.harness import Daemon
from tests.harness.paths import NEUTRONC, NEUTROND, ROOT
from tests.packaging.commands import run
from tests.sdk_double import SdkDouble


def pages_with(program):
    pages = [page for page in PAGES if any(line.startswith(f"{program} ") for line in commands(page))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    with Daemon("--sdk", SdkDouble(tmp_path_factory.mktemp("sdk")).python) as daemon:
        yield {
            "NEUTROND_SERVER": daemon.address,
            "PATH": f"{NEUTRONC.parent}:/usr/bin:/bin",
            "PYTHONPATH": str(ROOT / "client/python/src"),
        }


@pages_with("neutronc")
def test_neutronc_commands_succeed_in_order(page, environment, example_model, tmp_path):
    shutil.copy(example_model, tmp_path / "model.pte")
    shutil.copy(ROOT / "examples/firmware/evk.toml", tmp_path)
    (tmp_path / "examples").mkdir()
    shutil.copy(example_model, tmp_path / "examples")
    for line in commands(page):
        if line.startswith("neutronc "):
            # A server that the manual names would be some other machine.
            run("bash", "-c", re.sub(r"--server[ =]\S+", "", line), cwd=tmp_path, env=environment)


@pages_with("neutrond")
def test_neutrond_commands_use_real_flags(page):
    """They name the reader's own addresses and folders, so they cannot run here."""
    known = set(re.findall(r"--[\w-]+", run(NEUTROND, "--help")))
    for line in commands(page):
        if line.startswith("neutrond "):
            assert {word for word in shlex.split(line, comments=True) if word.startswith("--")} <= known


def test_the_first_model(environment, tmp_path):
    page = ROOT / "docs/first-model.md"
    (tmp_path / "first.py").write_text("".join(blocks(page, "python")))
    run(sys.executable, "first.py", cwd=tmp_path, env=environment)
    run("bash", "-ec", "".join(blocks(page, "sh")), cwd=tmp_path, env=environment)
    assert b"NeutronReferenceBackend" in (tmp_path / "host.pte").read_bytes()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_scripts_exist(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
    for script in re.findall(r"(?<![\w/])scripts/[\w/.-]*\w", page.read_text()):
        assert (ROOT / script).exists(), script
