import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

from tests.harness import Cli, Daemon
from tests.harness.daemon import PATIENCE_SECONDS

OFFLINE = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "chromium is not in PATH; run scripts/setup test"
    expect.set_options(timeout=1000 * PATIENCE_SECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", *OFFLINE])


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        context.set_default_timeout(1000 * PATIENCE_SECONDS)
        yield context.new_page()


@pytest.fixture
def show(page: Page, session_daemon: Daemon, tmp_path: Path) -> Iterator[Callable[..., str]]:
    """Opens the page that a command writes. It may neither fail nor load anything."""
    faults: list[object] = []
    path = tmp_path / "report.html"
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: None if request.url == path.as_uri() else faults.append(request.url))

    def open_page(*words: str | Path, cli: Cli = session_daemon.cli, status: int = 0) -> str:
        outcome = cli.run(*words, "--html", path, status=status)
        page.goto(path.as_uri())
        page.wait_for_selector(".plot svg")
        return outcome.stdout

    yield open_page
    assert not faults
