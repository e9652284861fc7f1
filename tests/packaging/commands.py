"""Runs other people's programs."""

import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.harness.cli import Word, clean_environment
from tests.harness.paths import ROOT

VERSION = (ROOT / "VERSION").read_text().strip()
CHART = ROOT / "deploy/helm/neutrond"
SELF_SIGNED = (
    "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -keyout tls.key -out tls.crt "
    "-subj /CN=neutrond -addext subjectAltName=IP:127.0.0.1"
)


def require(*programs: str) -> None:
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}")


def run(*words: Word, fails: bool = False, cwd: Path | None = None, env: Mapping[str, str] = {}) -> str:
    """Asserts success and returns standard output, or asserts failure and returns all output."""
    command = list(map(str, words))
    done = subprocess.run(
        command, cwd=cwd, env=clean_environment(env), stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    output = done.stdout + done.stderr
    assert bool(done.returncode) == fails, (
        f"{' '.join(command)} exited with {done.returncode}\n{output[-6000:]}"
    )
    return output if fails else done.stdout


@contextmanager
def serving(*words: Word, log: Path, env: Mapping[str, str] = {}) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("wb") as output:
        process = subprocess.Popen(
            list(map(str, words)),
            env=clean_environment(env),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
