"""The packaged extension, in a real editor and against real daemons."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.e2e.models import chain
from tests.harness import NEUTRONC, Cli, free_port, wait_until
from tests.reports.editor import Editor, serve, write_settings
from tests.reports.models import frame, save_wave
from tests.sdk_double import SdkDouble

CODE_SERVER = os.environ.get("CODE_SERVER") or shutil.which("code-server")
pytestmark = pytest.mark.skipif(not CODE_SERVER, reason="needs code-server: run tests/reports/in-editor")


@pytest.fixture(scope="module")
def code_server():
    with tempfile.TemporaryDirectory() as folder, serve(CODE_SERVER, Path(folder)) as server:
        yield server
        Cli(env=server.env).run("daemon", "stop")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def start_editor(code_server, page, folder):
    def start(*, trusted=True, **settings):
        named = {f"neutrond.{name}": str(value) for name, value in settings.items()}
        return Editor(code_server, page, folder, named | {"security.workspace.trust.enabled": not trusted})

    return start


def test_a_model_is_explained_on_its_source_lines_as_it_changes(start_editor, folder):
    """It was exported on another machine, and its source has since gained a line and Windows' line ends."""
    (folder / "net.py").write_bytes(b"\xef\xbb\xbf# new\r\ndef forward(x):\r\n    return torch.sin(x)\r\n")
    trace = frame("/build/project/net.py", 2, "return torch.sin(x)") + frame("/venv/torch/nn/a.py", 9, "sin")
    model = save_wave(folder / "net[1].pte", trace)
    wave = model.read_bytes()
    editor = start_editor(neutronc=NEUTRONC)
    editor.open(model.name)
    expect(editor.report.locator(".origin")).to_contain_text("2 partitions, 1 node on the CPU")
    expect(editor.status).to_contain_text("neutrond: reference")
    editor.run("View: Focus Problems")
    expect(editor.problems).to_have_text(
        [re.compile(r"aten::sin stays on the CPU.*operator.known.*Ln 3, Col 5")]
    )

    model.write_bytes(wave[:100])
    expect(editor.report.locator("#notice")).to_contain_text("truncated")
    expect(editor.problems).to_have_count(0)
    chain(model, "mm")
    expect(editor.report.locator(".origin")).to_contain_text("1 partition, 0 nodes on the CPU")
    write_settings(folder / ".vscode", {"neutrond.options": {"excludedOperators": ["mm"]}})
    expect(editor.report.locator("aside")).to_contain_text("mm_0CPU")

    model.write_bytes(wave)
    editor.report.locator("#nodes").get_by_text("net.py:2").click()
    expect(editor.page.locator(".statusbar")).to_contain_text("Ln 3, Col 24 (19 selected)")
    editor.run("View: Close All Editors")
    expect(editor.problems.filter(has_text="aten::sin")).to_have_count(1)
    editor.run("neutrond: Clear Diagnostics")
    expect(editor.problems).to_have_count(0)


def test_compiling_shows_progress_and_can_be_cancelled(start_editor, start_daemon, folder, tmp_path):
    sdk = SdkDouble(tmp_path / "sdk")
    sdk.behave(wait_for=str(tmp_path / "go_ahead"))
    daemon = start_daemon("--sdk", sdk.python)
    # Larger than a gRPC message, both ways.
    model, output = chain(folder / "net.pte", "mm", "sin", "mm", width=1600), folder / "out.pte"
    original = model.read_bytes()
    editor = start_editor(server=daemon.address)
    editor.open("net.pte")

    editor.report.get_by_role("button", name="Compile").click()
    editor.save_as(output)
    expect(editor.notification("Compiling net.pte")).to_contain_text("converting")
    wait_until(lambda: sdk.runs, "the converter to start")
    editor.notification("Compiling").get_by_role("button", name="Cancel").click()
    wait_until(
        lambda: not any(Path(f"/proc/{pid}").exists() for pid in sdk.process_ids), "the converter to end"
    )
    assert os.listdir(folder) == ["net.pte"]

    (tmp_path / "go_ahead").touch()
    editor.run("neutrond: Compile Model")
    editor.save_as(output)
    expect(editor.notification("Wrote out.pte")).to_contain_text(
        re.compile("estimated time .* us .*1 on the CPU; toolchain neutron@3.2.0")
    )
    expect(editor.report.locator(".tile", has_text="Temp pool")).to_contain_text("from the SDK")
    daemon.cli.compile(model, tmp_path / "expected.pte", "--no-cache")
    assert output.read_bytes() == (tmp_path / "expected.pte").read_bytes()

    editor.run("neutrond: Compile Model")
    editor.save_as(model)
    expect(editor.picker).to_contain_text("already exists")
    editor.page.keyboard.press("Enter")
    expect(editor.notification("would replace the model")).to_be_visible()
    assert model.read_bytes() == original


def test_a_token_goes_only_to_its_own_server(start_editor, start_daemon, code_server, folder, tmp_path):
    token = "audio-0123456789abcdef"
    (tmp_path / "tokens.toml").write_text(f'format = 1\n[[token]]\ntenant = "audio"\nsecret = "{token}"\n')
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=server "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    flags = [
        "--tokens",
        tmp_path / "tokens.toml",
        "--tls-cert",
        tmp_path / "cert.pem",
        "--tls-key",
        tmp_path / "key.pem",
    ]
    first, second = (start_daemon(*flags, listen=f"127.0.0.1:{free_port()}") for _ in range(2))
    chain(folder / "net.pte", "mm")
    editor = start_editor(server=f"grpcs://{first.address}", serverCa=tmp_path / "cert.pem")
    editor.open("net.pte")
    expect(editor.report.locator("#notice")).to_contain_text("Set Token")
    expect(editor.status).to_contain_text("not connected")

    editor.run("neutrond: Set Token")
    editor.answer("Token for", token)
    expect(editor.report.locator(".origin")).to_contain_text("1 partition")
    editor.status.click()
    expect(editor.picker).to_contain_text("Tenantaudio")
    editor.page.keyboard.press("Escape")
    files = [path for root in (code_server.data, folder) for path in root.rglob("*") if path.is_file()]
    assert not [path for path in files if token.encode() in path.read_bytes()]

    write_settings(folder / ".vscode", {"neutrond.server": f"grpcs://{second.address}"})
    expect(editor.report.locator("#notice")).to_contain_text(f"{second.address} wants a valid token")


def test_an_untrusted_workspace_cannot_choose_the_server(start_editor, start_daemon, folder, tmp_path):
    own, theirs = start_daemon(), start_daemon("--sdk", SdkDouble(tmp_path / "sdk").python)
    write_settings(folder / ".vscode", {"neutrond.server": theirs.address})
    chain(folder / "net.pte", "mm")
    editor = start_editor(trusted=False, server=own.address, retrySeconds=0)
    editor.open("net.pte")
    expect(editor.report.locator(".origin")).to_contain_text("1 partition")
    expect(editor.status).to_contain_text("neutrond: reference")
    assert theirs.metrics().total("neutrond_requests_total") == 0

    own.stop()
    editor.run("neutrond: Analyze Model")
    expect(editor.report.locator("#notice")).to_contain_text(f"Cannot reach {own.address}")
    expect(editor.status).to_contain_text("not connected")

    editor.run("Workspaces: Manage Workspace Trust")
    editor.page.get_by_role("button", name="Trust", exact=False).filter(
        has_text=re.compile("^Trust(?! )")
    ).first.click()
    expect(editor.status).to_contain_text("neutrond: neutron")
    assert theirs.metrics().total("neutrond_requests_total") > 0
