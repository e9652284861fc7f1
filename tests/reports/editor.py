"""Drives VS Code, as code-server serves it, with the packaged extension installed."""

import json
import os
import secrets
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from playwright.sync_api import FrameLocator, Locator, Page, expect

from tests.harness import free_port, wait_until
from tests.harness.cli import clean_environment
from tests.harness.paths import ROOT

QUIET = {
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.tips.enabled": False,
    "security.workspace.trust.startupPrompt": "never",
    "chat.disableAIFeatures": True,
    "git.enabled": False,
    "remote.autoForwardPorts": False,
}


def write_settings(folder: Path, settings: Mapping[str, object]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "settings.json").write_text(json.dumps(settings))


@dataclass(frozen=True)
class CodeServer:
    url: str
    password: str
    data: Path
    # For the per-user daemon.
    env: Mapping[str, str]


@contextmanager
def serve(program: str, folder: Path) -> Iterator[CodeServer]:
    """`folder` must have a short path, because sockets are made in it."""
    vsix = folder / "neutrond.vsix"
    subprocess.run(["npm", "run", "--silent", "extension", "--", vsix], cwd=ROOT / "client", check=True)

    private = {
        f"XDG_{name}": str(folder) for name in ("RUNTIME_DIR", "CACHE_HOME", "CONFIG_HOME", "DATA_HOME")
    }
    address = f"127.0.0.1:{free_port()}"
    server = CodeServer(f"http://{address}", secrets.token_hex(), folder / "data", private)
    # code-server runs on the Node beside it.
    path = f"{Path(program).parent}:{os.environ['PATH']}"
    env = clean_environment(private | {"PATH": path, "PASSWORD": server.password, "EXTENSIONS_GALLERY": "{}"})
    command = [program, "--user-data-dir", str(server.data), "--extensions-dir", str(folder / "extensions")]
    subprocess.run([*command, "--install-extension", str(vsix)], env=env, check=True)

    command += ["--bind-addr", address, "--disable-telemetry", "--disable-update-check", "--disable-proxy"]
    log = folder / "log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=env, stdout=output, stderr=output, start_new_session=True) as process,
    ):
        try:
            wait_until(lambda: "HTTP server listening" in log.read_text(), "code-server to start")
            yield server
        finally:
            os.killpg(process.pid, signal.SIGKILL)


class Editor:
    """A window on one folder. `settings` are the user's own."""

    def __init__(self, server: CodeServer, page: Page, folder: Path, settings: Mapping[str, object]) -> None:
        self.page = page
        own = {name: value for name, value in settings.items() if name.startswith("neutrond.")}
        write_settings(server.data / "Machine", own)
        write_settings(server.data / "User", {**QUIET, **{k: v for k, v in settings.items() if k not in own}})
        page.request.post(f"{server.url}/login", form={"password": server.password})
        page.goto(f"{server.url}/?folder={folder}")
        # Until the extension host runs, a model would open as text.
        self.run("neutrond: Show Server Status")
        self.status.wait_for()
        self.picker.get_by_text("Default toolchain").or_(self.notification("token")).wait_for()
        page.keyboard.press("Escape")

    @property
    def report(self) -> FrameLocator:
        return self.page.frame_locator("iframe.webview.ready").frame_locator("#active-frame")

    @property
    def status(self) -> Locator:
        return self.page.locator(".statusbar-item", has_text="neutrond")

    @property
    def problems(self) -> Locator:
        return self.page.locator(".markers-panel .monaco-list-row[aria-level='2']")

    @property
    def picker(self) -> Locator:
        return self.page.locator(".quick-input-widget")

    def notification(self, text: str) -> Locator:
        return self.page.locator(".notification-toast", has_text=text)

    def open(self, name: str) -> None:
        self.page.locator(".explorer-folders-view").get_by_role("treeitem", name=name, exact=True).click()

    def run(self, command: str) -> None:
        self._find_command(command).click()

    def _find_command(self, command: str) -> Locator:
        row = self.picker.locator(".monaco-list-row", has_text=command).first

        def is_listed() -> bool:
            if not self.picker.is_visible():
                self.page.locator(".command-center-center").click()
            # The list is made anew only when the text changes.
            for text in (">neutrond", f">{command}"):
                self.picker.locator(".quick-input-box input").fill(text)
            self.page.wait_for_timeout(500)
            return row.is_visible()

        wait_until(is_listed, f"the command {command}")
        return row

    def answer(self, title: str, text: str) -> None:
        expect(self.picker).to_contain_text(title)
        self.picker.locator(".quick-input-box input").fill(text)
        self.page.keyboard.press("Enter")

    def save_as(self, path: Path) -> None:
        """Waits until the dialog shows its suggestion, which would overwrite what is typed earlier."""
        self.page.wait_for_function(
            "document.querySelector('.quick-input-box input')?.value.endsWith('.pte')"
        )
        self.answer("Save the compiled program", str(path))
