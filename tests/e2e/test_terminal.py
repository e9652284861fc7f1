"""Colour, progress and completion."""

import contextlib
import os
import pty
import subprocess

import pytest

from tests.harness import NEUTRONC, Cli
from tests.harness.cli import clean_environment


def on_terminal(daemon, *words, **variables):
    screen, terminal = pty.openpty()
    environment = clean_environment(
        {"NEUTROND_SERVER": daemon.address, "TERM": "xterm", "NO_COLOR": ""} | variables
    )
    shown = b""
    with subprocess.Popen([NEUTRONC, *words], stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        with contextlib.suppress(OSError):  # Linux reports the end of a terminal as an error.
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    return shown.decode()


def test_colour_and_progress_appear_only_on_a_terminal(session_daemon, whole, tmp_path):
    words = ["compile", whole, "-o", tmp_path / "out.pte", "--no-cache"]
    shown = on_terminal(session_daemon, *words)
    assert "upload" in shown.partition("partitions")[0]
    assert "\x1b[32m" in shown
    plain = on_terminal(session_daemon, *words, NO_COLOR="1")
    assert "\r\x1b[Kupload" in plain
    assert "\x1b" not in plain.replace("\x1b[K", "")
    assert "\x1b" not in on_terminal(session_daemon, *words, TERM="dumb")
    piped = session_daemon.cli.run(*words)
    assert piped.stderr == ""
    assert "\x1b" not in piped.stdout


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("c", "compile cache completion"),
        ("cache ''", "stats purge"),
        ("cache purge --s", "--sdk --server --server-ca"),
        ("compile model.pte --int8", "--int8-inputs --int8-outputs"),
        ("analyze --format ''", "text json sarif lines"),
        ("compile mod", ""),
    ],
)
def test_completion(typed, offered):
    script = Cli().run("completion", "bash").stdout
    script += (
        f"COMP_WORDS=(neutronc {typed}); COMP_CWORD={len(typed.split())}; _neutronc; echo ${{COMPREPLY[*]}}"
    )
    assert (
        subprocess.run(["bash", "-c", script], check=True, capture_output=True, text=True).stdout.strip()
        == offered
    )
